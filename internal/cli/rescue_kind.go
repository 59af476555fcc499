package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// kindRescue is the part of a rescue that is about the objects of one kind.
type kindRescue struct {
	*rescue
	crd *model.CRD
	// named are the objects among the arguments. Without any, within is the one namespace to look in, or "" for all.
	named  []string
	within string

	// targets are the objects to save, and steps says what is then done to each.
	targets []target
	steps   map[types.UID]*steps
	// left are the finalizers that stay, by holders.Key.
	left map[string]*leftFinalizer
	// stopRequesting ends the request that the server convert for the CRD. It is nil if there is none.
	stopRequesting func()
}

// steps are what a rescue does to an object. Objects that get the same share one, so it never changes.
type steps struct {
	deletes bool
	// finalizers are the controllers' that it removes. untied are those among them whose controller is unknown.
	finalizers, untied []string
	// collectors are the garbage collector's, if that cannot write the object because its conversion is gone.
	collectors []string
	// letsGo means that the object is being deleted, and that these steps bring that nearer.
	letsGo bool
}

func (s steps) any() bool { return s.deletes || len(s.finalizers)+len(s.collectors) > 0 }

func (r *rescue) addKind(crd *model.CRD, named []string, within string) *kindRescue {
	kind := &kindRescue{rescue: r, crd: crd, named: named, within: within, steps: map[types.UID]*steps{}, left: map[string]*leftFinalizer{}}
	switch {
	case !crd.Namespaced:
		kind.within = metav1.NamespaceAll
	case len(named) > 0:
		kind.within = r.namespace
	}
	r.kinds = append(r.kinds, kind)
	return kind
}

// goes reports whether an object is being deleted, or would be if Kubernetes could get to it.
func (k *kindRescue) goes(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil || k.crd.Terminating || k.namespaceGoes(object.GetNamespace())
}

func (k *kindRescue) isTarget(object metav1.Object) bool {
	switch {
	case k.within != metav1.NamespaceAll && object.GetNamespace() != k.within:
		return false
	case len(k.named) > 0:
		return slices.Contains(k.named, object.GetName())
	case k.crd.BuiltIn:
		return len(object.GetFinalizers()) > 0 && k.goes(object) || k.live && len(model.ControllerFinalizers(object)) > 0
	}
	return k.goes(object)
}

// prepareAlone prepares the rescue of the one kind that the user has named.
func (k *kindRescue) prepareAlone(ctx context.Context) error {
	if err := k.prepare(ctx); err != nil {
		return err
	}
	if len(k.steps) > 0 || len(k.left) > 0 {
		return nil
	}
	if err := k.refuseIfOperated(ctx); err != nil {
		return err
	}
	return k.stop("There is nothing to rescue: no object of %s is being deleted.", k.crd.Name)
}

// prepare reads the targets and decides on each. It stops a rescue that cannot do all that it must.
func (k *kindRescue) prepare(ctx context.Context) error {
	failures := len(k.outcome.Failed)
	found, err := k.readOrAdopt(ctx)
	if err != nil {
		return err
	}
	missing := sets.New(k.named...)
	for _, t := range found {
		missing.Delete(t.saved.GetName())
	}
	switch {
	case len(k.outcome.Failed) > failures && (len(missing) > 0 || k.crd.Terminating):
		return errors.New("not every object can be saved, so nothing was removed")
	case len(missing) > 0 && k.crd.Namespaced:
		return fmt.Errorf("%s has no object %s in namespace %s, so nothing was removed", k.crd.Name, text.And(sets.List(missing)), k.within)
	case len(missing) > 0:
		return fmt.Errorf("%s has no object %s, so nothing was removed", k.crd.Name, text.And(sets.List(missing)))
	case k.stalled(found) && (len(k.named) > 0 || k.within != metav1.NamespaceAll):
		k.advise("", "Refused: freeing some objects could let the deletion of "+k.crd.Name+" take them all. To save and free them all",
			text.Command("kubectl", "lifeguard", "rescue", k.crd.Name))
		return exitUnknown
	}
	return k.decide(ctx, found)
}

// decide works out the steps for each object, and keeps as targets those that it may touch.
func (k *kindRescue) decide(ctx context.Context, found []target) error {
	known, err := k.holdersOf(ctx, found)
	if err != nil {
		return err
	}
	last := &steps{}
	for _, t := range found {
		planned, refused := k.stepsFor(known, t.saved.Open())
		if !reflect.DeepEqual(planned, *last) {
			last = &planned
		}
		k.steps[t.saved.GetUID()] = last
		if planned.any() || !refused && !k.crd.BuiltIn {
			k.targets = append(k.targets, t)
		}
	}
	// Either would take along the objects that an operator may still look after.
	if isAllOrNothing := len(k.named) > 0 || k.stalled(found); isAllOrNothing && !k.crd.BuiltIn && len(k.targets) < len(found) {
		k.targets = nil
	}
	return nil
}

func (k *kindRescue) holdersOf(ctx context.Context, targets []target) (*orphan.Holders, error) {
	var concerned holders.Concerned
	for _, t := range targets {
		object := t.saved.Open()
		concerned.Add(t.saved.GetNamespace(), t.saved.GetName(), object.Finalizers)
	}
	return k.finder.For(ctx, k.crd, concerned)
}

// stepsFor decides on one object, and notes the finalizers that stay. It reports whether the operator of its kind
// may still look after it.
func (k *kindRescue) stepsFor(known *orphan.Holders, object *objects.Packed) (planned steps, refused bool) {
	name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	deleting := object.GetDeletionTimestamp() != nil
	own, refused := k.operatorOf(known, name)
	if refused && !deleting {
		k.leave("", own, object)
		return steps{}, true
	}
	for _, finalizer := range object.GetFinalizers() {
		holder := known.Of(finalizer, name)
		named := slices.Contains(k.request.Named, finalizer)
		switch {
		case known.MayRemove(k.request, finalizer, holder, model.ControllerFinalizers(object)):
			planned = planned.removing(finalizer, named || holder.IsTied() || known.IsOwn(finalizer))
		case !refused && k.collectorCannotFinish(finalizer, object):
			planned.collectors = append(planned.collectors, finalizer)
		case holder.Standing == orphan.Untied && own.Standing == orphan.Running && !named:
			k.leave(finalizer, own, object)
		default:
			k.leave(finalizer, holder, object)
		}
	}
	planned.deletes = !deleting && !k.crd.BuiltIn
	planned.letsGo = planned.deletes || planned.any() && k.goes(object)
	return planned, refused
}

// operatorOf says who looks after an object of a CRD, and whether that keeps the rescue from it.
func (k *kindRescue) operatorOf(known *orphan.Holders, name types.NamespacedName) (own orphan.Holder, refused bool) {
	if k.crd.BuiltIn {
		return orphan.Holder{}, false
	}
	own = known.Operator(name)
	mayComeBack := own.Standing == orphan.Outside || own.Standing == orphan.Stopped
	return own, len(own.Workloads) > 0 || mayComeBack && k.request.Mandate == orphan.Everything
}

// collectorCannotFinish reports whether a finalizer is the garbage collector's, and that may be unable to write the object.
func (k *kindRescue) collectorCannotFinish(finalizer string, object *objects.Packed) bool {
	return model.IsCollectorFinalizer(finalizer) && object.GetDeletionTimestamp() != nil && k.crd.Converts()
}

func (s steps) removing(finalizer string, isKnown bool) steps {
	s.finalizers = append(s.finalizers, finalizer)
	if !isKnown {
		s.untied = append(s.untied, finalizer)
	}
	return s
}

func (k *kindRescue) hasWork() bool {
	return slices.ContainsFunc(k.targets, func(t target) bool { return k.steps[t.saved.GetUID()].any() })
}

func (k *kindRescue) planFreeing() {
	var deleted, staying []string
	removed, untied, collectors := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, t := range k.targets {
		planned := k.steps[t.saved.GetUID()]
		if planned.deletes {
			deleted = append(deleted, objects.Name(t.saved))
		} else if planned.any() && !planned.letsGo {
			staying = append(staying, objects.Name(t.saved))
		}
		removed.Insert(planned.finalizers...)
		untied.Insert(planned.untied...)
		collectors.Insert(planned.collectors...)
	}
	if len(deleted) > 0 {
		k.plan("Delete %s: %s", text.Count(len(deleted), k.crd.Kind+" object"), text.Few(deleted))
	}
	if len(removed) > 0 {
		k.plan("Remove finalizer %s from the %s objects. Its clean-up is skipped, so what they stand for may be left behind.%s%s",
			text.And(sets.List(removed)), k.crd.Kind, sentence(" These stay, without it: %s.", staying),
			sentence(" Nothing shows whose %s is: stop here if your platform runs that controller outside the cluster.", sets.List(untied)))
	}
	if len(collectors) > 0 {
		k.plan("Finish %s for the garbage collector, which cannot write the objects without their conversion.", text.And(sets.List(collectors)))
	}
	if k.mayNeedConversion(k.targets) {
		k.plan("Where that takes a conversion, have lifeguard's server convert for %s.", k.crd.Name)
	}
}

// sentence puts a few items into a format, or gives "" if there are none.
func sentence(format string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return fmt.Sprintf(format, text.Few(items))
}

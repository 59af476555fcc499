package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// leftFinalizer is one that a rescue does not remove, and why. Its name is empty for objects that it does not
// delete, because their operator may run.
type leftFinalizer struct {
	name    string
	holder  orphan.Holder
	objects []string
	// overdue means that some object has waited for it too long.
	overdue bool
}

func (k *kindRescue) leave(finalizer string, holder orphan.Holder, object metav1.Object) {
	deletedAt := object.GetDeletionTimestamp()
	// Nobody has asked about a live object that only lies in the way of a wider search.
	if deletedAt == nil && len(k.named) == 0 && (k.crd.BuiltIn || k.request.Mandate != orphan.OneKind) || deletedAt == nil && holder.Standing == orphan.Kubernetes {
		return
	}
	key := holders.Key(finalizer, holder)
	if k.left[key] == nil {
		k.left[key] = &leftFinalizer{name: finalizer, holder: holder}
	}
	left := k.left[key]
	left.objects = append(left.objects, objects.Name(object))
	left.overdue = left.overdue || deletedAt != nil && model.IsOverdue(deletedAt.Time, time.Now())
}

// eachLeft visits the finalizers that stay. A rescue of everything passes over the deletions that are simply under way.
func (r *rescue) eachLeft(visit func(*kindRescue, *leftFinalizer)) {
	for _, kind := range r.kinds {
		for _, key := range slices.Sorted(maps.Keys(kind.left)) {
			left := kind.left[key]
			atWork := left.holder.Standing == orphan.Running || left.holder.Standing == orphan.Kubernetes
			if left.overdue || !atWork || r.request.Mandate != orphan.Everything {
				visit(kind, left)
			}
		}
	}
}

// adviseOnLeft names the finalizers that stay, and the way on for each.
func (r *rescue) adviseOnLeft() {
	r.eachLeft(func(kind *kindRescue, left *leftFinalizer) {
		on := fmt.Sprintf("%s (%s)", text.Count(len(left.objects), kind.crd.Kind+" object"), text.Few(left.objects))
		if left.holder.Standing == orphan.Kubernetes {
			r.advise("", "Finalizer "+left.name+" stays on "+on+", since it is Kubernetes' own. To see what it waits for", "kubectl lifeguard doctor")
			return
		}
		if left.name == "" {
			r.say("Refused for %s: %s.", on, holders.Describe(left.holder))
		} else {
			r.say("Finalizer %s stays on %s: %s.", left.name, on, holders.Describe(left.holder))
		}
		r.adviseOnHolder(left.name, left.holder)
	})
}

func (r *rescue) adviseOnHolder(finalizer string, holder orphan.Holder) {
	condition, flags := holders.Overrule(finalizer, holder)
	if len(flags) > 0 {
		r.advise("", condition, r.commandWith(flags...))
	} else {
		workload := holder.Workloads[0]
		r.advise("", "To skip its clean-up, stop that workload and run this again. To see why it does not finish",
			text.In(workload.Namespace, "kubectl", "logs", workload.Argument()))
	}
}

// refuseIfOperated stops the rescue of a CRD whose operator may look after every object.
func (k *kindRescue) refuseIfOperated(ctx context.Context) error {
	if k.crd.BuiltIn {
		return nil
	}
	known, err := k.holdersOf(ctx, nil)
	if err != nil {
		return err
	}
	holder := known.Operator(types.NamespacedName{})
	if len(holder.Workloads) == 0 {
		return nil
	}
	k.say("Refused: %s.", holders.Describe(holder))
	k.adviseOnHolder("", holder)
	return exitProblem
}

// requireStillGone stops the rescue if a controller has come back for some targets.
func (k *kindRescue) requireStillGone(ctx context.Context, targets []target) error {
	if len(targets) == 0 {
		return nil
	}
	known, err := k.holdersOf(ctx, targets)
	if err != nil {
		return err
	}
	for _, t := range targets {
		name := types.NamespacedName{Namespace: t.saved.GetNamespace(), Name: t.saved.GetName()}
		planned := k.steps[t.saved.GetUID()]
		var concerned []orphan.Holder
		if planned.deletes {
			concerned = append(concerned, known.Operator(name))
		}
		for _, finalizer := range planned.finalizers {
			concerned = append(concerned, known.Of(finalizer, name))
		}
		if i := slices.IndexFunc(concerned, func(holder orphan.Holder) bool { return len(holder.Workloads) > 0 }); i >= 0 {
			k.say("Refused: by now %s.", holders.Describe(concerned[i]))
			return exitProblem
		}
	}
	return nil
}

// explainIdle ends a rescue that finds nothing to change.
func (r *rescue) explainIdle(ctx context.Context) error {
	anyLeft := false
	r.eachLeft(func(*kindRescue, *leftFinalizer) { anyLeft = true })
	r.adviseOnLeft()
	switch {
	case anyLeft:
		return exitProblem
	case r.request.Mandate == orphan.OneNamespace:
		return r.awaitNamespace(ctx)
	case len(r.outcome.Failed) > 0:
		return nil
	}
	r.advise("", "There is nothing to rescue: no finalizer or dead webhook is in the way. For other causes, see", "kubectl lifeguard doctor")
	return errStop
}

// conclude gives the exit code of a rescue that has done what it could.
func (r *rescue) conclude(ctx context.Context) error {
	refused := false
	r.eachLeft(func(_ *kindRescue, left *leftFinalizer) {
		mayRun := len(left.holder.Workloads) > 0 && left.holder.Standing != orphan.Untied
		refused = refused || left.holder.Standing != orphan.Kubernetes && (mayRun || r.request.Mandate != orphan.OneKind)
	})
	switch {
	case refused:
		return exitProblem
	case r.request.Mandate == orphan.OneNamespace:
		return r.awaitNamespace(ctx)
	}
	return nil
}

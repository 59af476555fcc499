package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func (s *session) rescueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rescue CRD [OBJECT...]",
		Short: "Save and free the objects whose deletion is stuck",
		Long: `Save the objects of a CRD that are being deleted, then clear what blocks them:
a dead conversion, dead admission webhooks that match them, and the finalizers
of the operator that is gone. Objects that you name are deleted too.

What the objects own, such as volume claims, is saved and kept. Other objects
and other controllers' finalizers stay. It refuses while the operator may run.
It needs lifeguard's server only if the objects need converting.`,
		Example: "  kubectl lifeguard rescue clusterimagepolicies.policy.sigstore.dev\n" +
			"  kubectl lifeguard rescue widgets.example.com --finalizer cleanup",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: s.complete(s.crdNames),
	}
	r := &rescue{}
	cmd.Flags().StringSliceVar(&r.extra, "finalizer", nil, "A finalizer of the gone operator that is not named after its API group")
	cmd.Flags().BoolVar(&r.cascade, "cascade", false, "Let Kubernetes delete what the objects own, volume claims too")
	cmd.Flags().StringSliceVar(&r.notOperators, notOperatorFlag, nil, "A workload that may write the objects but is not their operator, as KIND/NAMESPACE/NAME")
	ignoreUnobserved := addIgnoreUnobserved(cmd)
	return s.asOperation(cmd, "Cleared", func(ctx context.Context, op *operation, args []string) error {
		if i := slices.IndexFunc(r.extra, func(name string) bool { return !model.IsControllerFinalizer(name) }); i >= 0 {
			return fmt.Errorf("%s is Kubernetes' own finalizer, and is never removed", r.extra[i])
		}
		r.operation = op
		r.named = args[1:]
		r.ignoreUnobserved = *ignoreUnobserved
		return r.run(ctx, args[0])
	})
}

// rescue is one run of the command.
type rescue struct {
	*operation
	// named are the objects among the arguments, and extra the finalizers from --finalizer.
	named, extra, notOperators []string
	cascade, ignoreUnobserved  bool

	config     *config.Config
	crd        *model.CRD
	crds       []*model.CRD
	namespaces map[string]*metav1.PartialObjectMetadata
	// stopRequesting ends the request that the server convert for the CRD. It is nil if there is none.
	stopRequesting func()
}

func (r *rescue) run(ctx context.Context, name string) error {
	if err := r.observe(ctx, name); err != nil {
		return err
	}
	defer r.endRequest(ctx)
	targets, err := r.readOrAdopt(ctx)
	if err != nil {
		return err
	}
	if err := r.requireTargets(targets); err != nil {
		return err
	}
	if err := r.requireOperatorGone(ctx, targets); err != nil {
		return err
	}
	blockers, err := r.deadWebhooks(ctx, targets)
	if err != nil {
		return err
	}
	r.crds, err = cluster.CRDSource(r.clients).List(ctx)
	if err != nil {
		return fmt.Errorf("listing CRDs: %w", err)
	}
	removed := &removalSet{operation: r.operation, crds: r.crds, roots: r.roots(targets), ignoreUnobserved: r.ignoreUnobserved}
	if len(removed.roots) == 0 && len(blockers) == 0 {
		r.adviseOnFinalizers(targets)
		return exitProblem
	}
	if err := removed.find(ctx); err != nil {
		return err
	}
	removed.warnOfVolumes(ctx, r.planRescue(targets, removed.children, blockers))
	r.adviseOnFinalizers(targets)
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return r.carryOut(ctx, targets, removed, blockers)
}

// observe reads what the rescue rests on, and stops it if the operator runs.
func (r *rescue) observe(ctx context.Context, name string) (err error) {
	r.crd, err = r.reader().CRD(ctx, name)
	if err != nil {
		return err
	}
	r.config, err = r.serverConfig(ctx)
	if err != nil {
		return err
	}
	r.namespaces = map[string]*metav1.PartialObjectMetadata{}
	source := r.clients.MetadataOf(corev1.SchemeGroupVersion.WithResource("namespaces"), metav1.NamespaceAll)
	if err := source.Each(ctx, func(n *metav1.PartialObjectMetadata) { r.namespaces[n.Name] = n }); err != nil {
		return fmt.Errorf("listing Namespaces: %w", err)
	}
	return r.requireOperatorGone(ctx, nil)
}

func (r *rescue) carryOut(ctx context.Context, targets []target, removed *removalSet, blockers []blocker) error {
	if err := removed.findAgain(ctx, r.cascade); err != nil {
		return err
	}
	children, err := removed.readChildren(ctx, removed.children)
	if err != nil {
		return err
	}
	// The question may have stood for a while.
	if err := r.requireOperatorGone(ctx, targets); err != nil {
		return err
	}
	if err := errors.Join(r.backUp(ctx, "rescue", savedOf(slices.Concat(targets, children)), r.crd), r.backUpWebhooks(ctx, blockers)); err != nil {
		return err
	}
	r.removeWebhooks(ctx, blockers)
	blocked := r.detach(ctx, removed.roots, children)
	var ready []target
	for _, t := range targets {
		if err := blocked[t.saved.GetUID()]; err != nil {
			r.record(ref(t.saved), err)
		} else {
			ready = append(ready, t)
		}
	}
	if r.stalled(targets) && len(ready) < len(targets) {
		return fmt.Errorf("freeing any object could let the deletion of %s take them all, so none was freed", r.crd.Name)
	}
	return r.freeAll(ctx, ready)
}

func (r *rescue) namespaceGoes(name string) bool {
	namespace := r.namespaces[name]
	return namespace != nil && namespace.DeletionTimestamp != nil
}

// isTarget reports whether an object is being deleted, or would be if its controller could get to it.
func (r *rescue) isTarget(object metav1.Object) bool {
	if len(r.named) > 0 {
		return slices.Contains(r.named, object.GetName()) && (!r.crd.Namespaced || object.GetNamespace() == r.namespace)
	}
	return (r.scope == "" || !r.crd.Namespaced || object.GetNamespace() == r.scope) &&
		(object.GetDeletionTimestamp() != nil || r.crd.Terminating || r.namespaceGoes(object.GetNamespace()))
}

// requireTargets stops a rescue that has nothing to do, or that cannot do all that it must.
func (r *rescue) requireTargets(targets []target) error {
	missing := sets.New(r.named...)
	for _, t := range targets {
		missing.Delete(t.saved.GetName())
	}
	partial := len(r.named) > 0 || r.scope != "" && r.crd.Namespaced
	switch {
	case len(r.outcome.Failed) > 0 && (len(missing) > 0 || r.crd.Terminating):
		return errors.New("not every object can be saved, so nothing was removed")
	case len(missing) > 0 && r.crd.Namespaced:
		return fmt.Errorf("%s has no object %s in namespace %s, so nothing was removed", r.crd.Name, text.And(sets.List(missing)), r.namespace)
	case len(missing) > 0:
		return fmt.Errorf("%s has no object %s, so nothing was removed", r.crd.Name, text.And(sets.List(missing)))
	case len(targets) == 0:
		return r.stop("There is nothing to rescue: no object of %s is being deleted.", r.crd.Name)
	case partial && r.stalled(targets):
		return fmt.Errorf("freeing some objects could let the deletion of %s take them all; run the command without names and -n", r.crd.Name)
	}
	return nil
}

// roots are the targets that the rescue lets go, or brings a step nearer to it.
func (r *rescue) roots(targets []target) cluster.Roots {
	roots := cluster.Roots{}
	for _, t := range targets {
		if t.saved.GetDeletionTimestamp() == nil || len(r.operatorFinalizers(t.saved)) > 0 {
			roots[t.saved.GetUID()] = t.saved.GetNamespace()
		}
	}
	return roots
}

// operatorFinalizers returns those of an object's finalizers that are the gone operator's.
func (r *rescue) operatorFinalizers(object metav1.Object) []string {
	return slices.DeleteFunc(model.ControllerFinalizers(object), func(name string) bool {
		return !model.IsFinalizerOf(name, r.crd.Group) && !slices.Contains(r.extra, name) && !slices.Contains(r.config.SafeFinalizersOf(r.crd.Name), name)
	})
}

// planRescue shows the plan, and returns the children that go.
func (r *rescue) planRescue(targets []target, children []cluster.Child, blockers []blocker) []cluster.Child {
	var all, unmarked []string
	removed := sets.New[string]()
	for _, t := range targets {
		all = append(all, objects.Name(t.saved))
		if t.saved.GetDeletionTimestamp() == nil {
			unmarked = append(unmarked, objects.Name(t.saved))
		}
		removed.Insert(r.operatorFinalizers(t.saved)...)
	}
	r.plan("Save %s in a file in this folder: %s", text.Count(len(all), r.crd.Kind+" object"), text.Few(all))
	going := r.planChildren(children)
	for _, b := range blockers {
		r.plan("Save %s, and remove its dead webhook %s.", b.Ref(), text.And(b.dead))
	}
	if len(unmarked) > 0 {
		r.plan("Delete %s: %s", text.Count(len(unmarked), "object"), text.Few(unmarked))
	}
	if len(removed) > 0 {
		r.plan("Remove finalizer %s. Its clean-up is skipped, so what the objects stand for may be left behind.", text.And(sets.List(removed)))
	}
	if r.mayNeedConversion(targets) {
		r.plan("Where that takes a conversion, have lifeguard's server convert for %s.", r.crd.Name)
	}
	return going
}

// adviseOnFinalizers names those that stay, and how to remove them too.
func (r *rescue) adviseOnFinalizers(targets []target) {
	left := sets.New[string]()
	for _, t := range targets {
		left.Insert(model.ControllerFinalizers(t.saved)...).Delete(r.operatorFinalizers(t.saved)...)
	}
	if len(left) > 0 {
		r.advise("", "Finalizer "+text.Few(sets.List(left))+" stays, since it may be another controller's. If it is the gone operator's",
			r.commandWith("--finalizer="+sets.List(left)[0]))
	}
}

// commandWith is this rescue's command line, with more flags.
func (r *rescue) commandWith(flags ...string) string {
	words := append([]string{"kubectl", "lifeguard", "rescue", r.crd.Name}, r.named...)
	for _, name := range r.extra {
		words = append(words, "--finalizer="+name)
	}
	for _, workload := range r.notOperators {
		words = append(words, "--"+notOperatorFlag+"="+workload)
	}
	if r.ignoreUnobserved {
		words = append(words, "--"+ignoreUnobservedFlag)
	}
	return text.In(r.scope, append(words, flags...)...)
}

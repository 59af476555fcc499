package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/finalizer"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func (s *session) rescueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rescue CRD [OBJECT...]",
		Short: "Save and free the objects whose deletion is stuck",
		Long: `Save the objects of a CRD that are being deleted, then clear what blocks them:
a dead conversion, dead admission webhooks that match them, and the finalizers
of the operator that is gone. Objects that you name are deleted too.

Other objects and other controllers' finalizers stay. It refuses while the
operator runs. It needs lifeguard's server only if the objects cannot be read.`,
		Example: "  kubectl lifeguard rescue clusterimagepolicies.policy.sigstore.dev\n" +
			"  kubectl lifeguard rescue widgets.example.com --finalizer cleanup",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: s.complete(s.crdNames),
	}
	extra := cmd.Flags().StringSlice("finalizer", nil, "A finalizer of the gone operator that is not named after its API group")
	return s.changing(cmd, "Cleared", func(ctx context.Context, c *change, args []string) error {
		if i := slices.IndexFunc(*extra, func(name string) bool { return !finalizer.IsControllers(name) }); i >= 0 {
			return fmt.Errorf("%s is Kubernetes' own finalizer, and is never removed", (*extra)[i])
		}
		return (&rescue{change: c, named: args[1:], extra: *extra}).run(ctx, args[0])
	})
}

type rescue struct {
	*change
	named, extra []string

	config     *config.Config
	crd        *crds.CRD
	namespaces map[string]*metav1.PartialObjectMetadata
}

func (r *rescue) run(ctx context.Context, name string) (err error) {
	if r.crd, err = r.reader().Get(ctx, name); err != nil {
		return err
	}
	if r.config, _, err = r.serverConfig(ctx); err != nil {
		return err
	}
	if err := r.requireOperatorGone(ctx); err != nil {
		return err
	}
	r.namespaces = map[string]*metav1.PartialObjectMetadata{}
	if r.crd.Namespaced {
		client := r.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
		err := kube.NewSource(client, kube.Whole[*metav1.PartialObjectMetadata]).Each(ctx, func(n *metav1.PartialObjectMetadata) { r.namespaces[n.Name] = n })
		if err != nil {
			return fmt.Errorf("listing Namespaces: %w", err)
		}
	}
	// An adoption on request must not outlast the rescue, or it would fight a reinstalled operator.
	adopt := r.crd.Adopt
	defer func() {
		if restoreErr := r.setAdopt(context.WithoutCancel(ctx), r.crd, adopt); restoreErr != nil && !apierrors.IsNotFound(restoreErr) {
			r.record("crd "+name, fmt.Errorf("resetting %s: %w", names.Adopt, restoreErr))
		}
	}()
	targets, err := r.readOrAdopt(ctx)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		return r.stop("There is nothing to rescue: no object of %s is being deleted, or has a name that you gave.", name)
	}
	blockers, err := r.deadWebhooks(ctx, targets)
	if err != nil {
		return err
	}
	if !r.planRescue(targets, blockers) {
		return exitProblem
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	// The question may have stood for a while.
	if err := r.requireOperatorGone(ctx); err != nil {
		return err
	}
	if err := errors.Join(r.backUp("rescue", savedOf(targets)), r.backUpWebhooks(blockers)); err != nil {
		return err
	}
	r.removeWebhooks(ctx, blockers)
	r.removeEach(ctx, targets, func(t target, live *objects.Object) error { return r.free(ctx, t, live) })
	return nil
}

// doomed reports whether an object is being deleted, or would be if its controller could get to it.
func (r *rescue) doomed(object metav1.Object) bool {
	if len(r.named) > 0 {
		return slices.Contains(r.named, object.GetName()) && (!r.crd.Namespaced || object.GetNamespace() == r.namespace)
	}
	namespace := r.namespaces[object.GetNamespace()]
	return (r.scope == "" || !r.crd.Namespaced || object.GetNamespace() == r.scope) &&
		(object.GetDeletionTimestamp() != nil || r.crd.Terminating || namespace != nil && namespace.DeletionTimestamp != nil)
}

// operators returns those of an object's finalizers that are the gone operator's.
func (r *rescue) operators(object metav1.Object) []string {
	return slices.DeleteFunc(finalizer.Of(object), func(name string) bool {
		return !finalizer.NamedAfter(name, r.crd.Group) && !slices.Contains(r.extra, name) && !slices.Contains(r.config.SafeFinalizersOf(r.crd.Name), name)
	})
}

// planRescue shows the plan, and reports whether it has anything to do.
func (r *rescue) planRescue(targets []target, blockers []blocker) bool {
	var all, unmarked []string
	removed, left := sets.New[string](), sets.New[string]()
	for _, t := range targets {
		if all = append(all, objects.Name(t.saved)); t.saved.GetDeletionTimestamp() == nil {
			unmarked = append(unmarked, objects.Name(t.saved))
		}
		removed.Insert(r.operators(t.saved)...)
		left.Insert(finalizer.Of(t.saved)...)
	}
	useful := len(removed)+len(unmarked)+len(blockers) > 0
	if useful {
		r.plan("Save %s in a file in this folder: %s", text.Count(len(all), r.crd.Kind+" object"), text.Few(all))
	}
	for _, b := range blockers {
		r.plan("Save %s, and remove its dead webhook %s.", b.Ref(), text.And(b.dead))
	}
	if len(removed) > 0 {
		r.plan("Remove finalizer %s. Its clean-up is skipped, so what the objects stand for may be left behind.", text.And(sets.List(removed)))
	}
	if len(unmarked) > 0 {
		r.plan("Delete %s: %s", text.Count(len(unmarked), "object"), text.Few(unmarked))
	}
	if left = left.Difference(removed); len(left) > 0 {
		r.advise("", "Finalizer "+text.Few(sets.List(left))+" stays, since it may be another controller's. If it is the gone operator's",
			text.In(r.scope, slices.Concat([]string{"kubectl", "lifeguard", "rescue", r.crd.Name}, r.named, []string{"--finalizer=" + sets.List(left)[0]})...))
	}
	return useful
}

func (r *rescue) free(ctx context.Context, t target, live *objects.Object) error {
	finalizers := r.operators(live)
	var accept map[string]string
	if r.crd.Adoption != nil {
		// The fence lets an object that is too large for a view be stored only with this. It is saved.
		accept = map[string]string{names.AllowDelete: dependents.OverrideErase}
	}
	if live.GetDeletionTimestamp() != nil && len(finalizers) == 0 {
		return skip("it has no finalizer of the gone operator")
	}
	if len(finalizers) > 0 || accept != nil {
		if err := whileWebhooksLinger(func() error { return t.Release(ctx, live, finalizers, accept) }); err != nil {
			return err
		}
	}
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	// The write above had both preconditions, and has changed the resourceVersion.
	options := exactly(live)
	if len(finalizers) > 0 || accept != nil {
		options.Preconditions.ResourceVersion = nil
	}
	return whileWebhooksLinger(func() error { return t.Through(live).Delete(ctx, live.GetName(), options) })
}

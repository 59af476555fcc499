package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func (s *session) rescueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rescue RESOURCE [NAME...] | namespace/NAME | --all",
		Short: "Save and free the objects whose deletion is stuck",
		Long: `Save the objects of a resource that are being deleted, then clear what blocks
them: a dead conversion, dead admission webhooks that match them, and the
finalizers of operators that are gone. Custom resources that you name are
deleted too. A built-in object is never deleted: it only loses the finalizer.

namespace/NAME clears all that blocks one Namespace. --all clears the whole
cluster, but only of finalizers that are tied to an operator which is gone.

What the objects own, such as volume claims, is saved and kept. Kubernetes' own
finalizers stay, and so do those of a controller that may still run. It needs
lifeguard's server only if the objects need converting.`,
		Example: `  kubectl lifeguard rescue clusterimagepolicies.policy.sigstore.dev
  kubectl lifeguard rescue widgets.example.com --finalizer cleanup
  kubectl lifeguard rescue service/web -n shop
  kubectl lifeguard rescue namespace/shop
  kubectl lifeguard rescue --all --dry-run`,
		ValidArgsFunction: s.complete(s.crdNames),
	}
	r := &rescue{}
	all := cmd.Flags().Bool("all", false, "Rescue whatever doctor finds, in every kind")
	cmd.Flags().StringSliceVar(&r.request.Named, holders.FinalizerFlag, nil, "A finalizer that you know to be a gone controller's")
	cmd.Flags().BoolVar(&r.cascade, "cascade", false, "Let Kubernetes delete what the objects own, volume claims too")
	cmd.Flags().BoolVar(&r.live, "live", false, "Also take the finalizers off built-in objects that are not being deleted")
	cmd.Flags().StringSliceVar(&r.notOperators, holders.NotOperatorFlag, nil, "A workload that may write the objects but is not their operator, as KIND/NAMESPACE/NAME")
	cmd.Flags().StringSliceVar(&r.bypassed, bypassFlag, nil, "An admission webhook from which to exempt just these objects, during the rescue")
	ignoreUnobserved := addIgnoreUnobserved(cmd)
	return s.asOperation(cmd, "Cleared", func(ctx context.Context, op *operation, args []string) error {
		if i := slices.IndexFunc(r.request.Named, func(name string) bool { return !model.IsControllerFinalizer(name) }); i >= 0 {
			return fmt.Errorf("%s is Kubernetes' own finalizer, and is never removed", r.request.Named[i])
		}
		if *all == (len(args) > 0) {
			return errors.New("give either a resource or --all")
		}
		r.operation = op
		r.arguments = args
		r.ignoreUnobserved = *ignoreUnobserved
		return r.run(ctx)
	})
}

// rescue is one run of the command.
type rescue struct {
	*operation
	// arguments are empty for --all.
	arguments                       []string
	request                         orphan.Request
	notOperators, bypassed          []string
	cascade, live, ignoreUnobserved bool

	config     *config.Config
	crds       []*model.CRD
	namespaces map[string]*metav1.PartialObjectMetadata
	finder     *holders.Finder

	// kinds have the objects to free, in the order in which that is done.
	kinds []*kindRescue
	// sweep is what else blocks Namespaces. It is empty in the rescue of one kind.
	sweep sweep
}

func (r *rescue) run(ctx context.Context) error {
	if err := r.observe(ctx); err != nil {
		return err
	}
	defer func() {
		for _, kind := range r.kinds {
			kind.endRequest(ctx)
		}
	}()
	if err := r.findTargets(ctx); err != nil {
		return err
	}
	blockers, down, err := backend.SilentWebhooks(ctx, r.clients, r.isInTheWay)
	if err != nil {
		return err
	}
	removed := &removalSet{
		operation: r.operation, crds: r.crds, roots: r.roots(), ignoreUnobserved: r.ignoreUnobserved, deadAPIs: r.sweep.deadAPIs,
	}
	if !slices.ContainsFunc(r.kinds, (*kindRescue).hasWork) && len(blockers) == 0 && len(r.sweep.deadAPIs)+len(r.sweep.inSpec) == 0 {
		return r.explainIdle(ctx)
	}
	if err := removed.find(ctx); err != nil {
		return err
	}
	if err := r.showPlan(ctx, removed, blockers); err != nil {
		return err
	}
	if err := r.planBypass(ctx, down); err != nil {
		return err
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	if err := r.carryOut(ctx, removed, blockers); err != nil {
		return err
	}
	return r.conclude(ctx)
}

// observe reads what every rescue rests on.
func (r *rescue) observe(ctx context.Context) error {
	r.namespaces = map[string]*metav1.PartialObjectMetadata{}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		r.crds, err = r.reader().CRDs(ctx)
		return err
	})
	reading.Go(func() (err error) {
		r.config, err = r.serverConfig(ctx)
		return err
	})
	reading.Go(func() error {
		source := r.clients.MetadataOf(namespaceKind().Resource, metav1.NamespaceAll)
		if err := source.Each(ctx, func(n *metav1.PartialObjectMetadata) { r.namespaces[n.Name] = n }); err != nil {
			return fmt.Errorf("listing Namespaces: %w", err)
		}
		return nil
	})
	err := reading.Wait()
	r.lookAgain(ctx)
	return err
}

// lookAgain has the next questions about operators answered by new reads.
func (r *rescue) lookAgain(ctx context.Context) {
	r.finder = holders.NewFinder(ctx, r.reader(), r.config, r.crds, r.serverNamespace)
	r.finder.RuledOut = r.notOperators
}

func (r *rescue) namespaceGoes(name string) bool {
	namespace := r.namespaces[name]
	return namespace != nil && namespace.DeletionTimestamp != nil
}

// roots are the targets that the rescue lets go, or brings a step nearer to it.
func (r *rescue) roots() cluster.Roots {
	roots := cluster.Roots{}
	for _, kind := range r.kinds {
		for _, t := range kind.targets {
			if kind.steps[t.saved.GetUID()].letsGo {
				roots[t.saved.GetUID()] = t.saved.GetNamespace()
			}
		}
	}
	return roots
}

func (r *rescue) showPlan(ctx context.Context, removed *removalSet, blockers []backend.DeadConfiguration) error {
	r.planSaving()
	going := r.planChildren(removed)
	for _, b := range blockers {
		r.plan("Save %s, and remove its dead webhook %s.", b.Ref(), text.And(b.Dead))
	}
	for _, api := range r.sweep.deadAPIs {
		r.plan("Save APIService %s, and delete it: nothing is left behind Service %s.", api.Name, api.Service)
	}
	for _, kind := range r.kinds {
		kind.planFreeing()
	}
	if len(r.sweep.inSpec) > 0 {
		r.plan("Save Namespace %s, and remove finalizer %s from its spec. Its clean-up is skipped.", r.sweep.named.GetName(), text.And(r.sweep.inSpec))
	}
	claims, err := r.claimsLetGo(ctx)
	if err != nil {
		return err
	}
	removed.warnOfVolumes(ctx, slices.Concat(going, claims))
	r.adviseOnLeft()
	return nil
}

func (r *rescue) planSaving() {
	var counts, all []string
	for _, kind := range r.kinds {
		if len(kind.targets) > 0 {
			counts = append(counts, text.Count(len(kind.targets), kind.crd.Kind+" object"))
		}
		for _, t := range kind.targets {
			all = append(all, objects.Name(t.saved))
		}
	}
	if len(all) > 0 {
		r.plan("Save %s in a file in this folder: %s", text.And(counts), text.Few(all))
	}
}

func (r *rescue) carryOut(ctx context.Context, removed *removalSet, blockers []backend.DeadConfiguration) error {
	if err := removed.findAgain(ctx, r.cascade); err != nil {
		return err
	}
	children, err := removed.readChildren(ctx, removed.children)
	if err != nil {
		return err
	}
	// The question may have stood for a while.
	r.lookAgain(ctx)
	for _, kind := range r.kinds {
		if err := kind.requireStillGone(ctx, kind.targets); err != nil {
			return err
		}
	}
	if err := errors.Join(r.backUpTargets(ctx, children), r.backUpBlockers(ctx, blockers)); err != nil {
		return err
	}
	r.removeBlockers(ctx, blockers)
	return r.freeTargets(ctx, removed, children)
}

// freeTargets detaches the children that stay, and frees the targets. It attaches the children of any that lives on again.
func (r *rescue) freeTargets(ctx context.Context, removed *removalSet, children []target) error {
	going := r.goingChildren(removed)
	kept := keptChildren(removed.roots, children, going)
	exempt := slices.Clone(kept)
	for _, kind := range r.kinds {
		exempt = append(exempt, kind.targets...)
	}
	endBypass, err := r.bypass(ctx, exempt)
	defer endBypass()
	if err != nil {
		return err
	}
	blocked := r.detach(ctx, removed.roots, kept)
	defer r.reattach(context.WithoutCancel(ctx), kept)
	for _, kind := range r.kinds {
		kind.awaitChildren(removed.children, going)
		if err := kind.freeUnblocked(ctx, blocked); err != nil {
			return err
		}
	}
	r.removeSpecFinalizers(ctx)
	return nil
}

func (r *rescue) backUpTargets(ctx context.Context, children []target) error {
	var all []target
	var crds []*model.CRD
	for _, kind := range r.kinds {
		all = append(all, kind.targets...)
		if !kind.crd.BuiltIn && len(kind.targets) > 0 {
			crds = append(crds, kind.crd)
		}
	}
	if len(r.sweep.inSpec) > 0 {
		all = append(all, target{saved: r.sweep.named})
	}
	// An object can be both a target and the child of one.
	seen := sets.New[types.UID]()
	all = slices.DeleteFunc(append(all, children...), func(t target) bool {
		twice := seen.Has(t.saved.GetUID())
		seen.Insert(t.saved.GetUID())
		return twice
	})
	return r.backUp(ctx, "rescue", savedOf(all), crds...)
}

// commandWith is this rescue's command line, with more flags.
func (r *rescue) commandWith(flags ...string) string {
	words := append([]string{"kubectl", "lifeguard", "rescue"}, r.arguments...)
	for _, name := range r.request.Named {
		words = append(words, "--"+holders.FinalizerFlag+"="+name)
	}
	for _, workload := range r.notOperators {
		words = append(words, "--"+holders.NotOperatorFlag+"="+workload)
	}
	for _, webhook := range r.bypassed {
		words = append(words, "--"+bypassFlag+"="+webhook)
	}
	for _, flag := range []struct {
		name string
		set  bool
	}{{"all", len(r.arguments) == 0}, {"cascade", r.cascade}, {"live", r.live}, {holders.IgnoreUnobservedFlag, r.ignoreUnobserved}} {
		if flag.set {
			words = append(words, "--"+flag.name)
		}
	}
	return text.In(r.scope, append(words, flags...)...)
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/doctor"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// namespacePatience is how long a rescue waits for Kubernetes to finish a Namespace. That tries again each minute.
const namespacePatience = 75 * time.Second

// sweep is what a search of every kind has found in the way of Terminating Namespaces.
type sweep struct {
	namespaces []string
	// contents are the objects that Kubernetes has yet to delete there.
	contents []kindContents
	// deadAPIs stop the deletion of every Namespace.
	deadAPIs []backend.APIService
}

type kindContents struct {
	kind    *model.CRD
	objects []metav1.Object
}

func (r *rescue) sweepCluster(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(r.namespaces)) {
		if r.namespaceGoes(name) && (r.scope == "" || r.scope == name) {
			r.sweep.namespaces = append(r.sweep.namespaces, name)
		}
	}
	return r.sweepKinds(ctx, r.scope)
}

func (r *rescue) sweepNamespace(ctx context.Context, name string) error {
	r.sweep.namespaces = []string{name}
	if err := r.sweepKinds(ctx, name); err != nil || len(r.namespaces[name].Finalizers) == 0 {
		return err
	}
	// Its own finalizers come last, since their controller may wait for it to be empty.
	return r.addKind(namespaceKind().Described(), []string{name}, "").prepare(ctx)
}

// sweepKinds prepares the rescue of each kind that needs one in a namespace, or anywhere for "".
func (r *rescue) sweepKinds(ctx context.Context, within string) error {
	if err := r.findDeadAPIs(ctx); err != nil {
		return err
	}
	kinds, gaps := r.reader().AllKinds(ctx, r.crds)
	kinds = slices.DeleteFunc(kinds, func(kind cluster.Kind) bool { return within != metav1.NamespaceAll && !kind.Namespaced })
	r.sweep.contents = make([]kindContents, len(kinds))
	waiting := make([]bool, len(kinds))
	failures := r.reader().Scan(ctx, kinds, sets.New(within), func(i int, _ schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
		inGoing := r.namespaceGoes(object.Namespace)
		if inGoing {
			r.sweep.contents[i].objects = append(r.sweep.contents[i].objects, object)
		}
		waiting[i] = waiting[i] || len(object.Finalizers) > 0 && (inGoing || object.DeletionTimestamp != nil || r.live)
	})
	for i, kind := range kinds {
		described := kind.Described()
		r.sweep.contents[i].kind = described
		unreadable := kube.IsConversionFailure(failures[i])
		stalled := described.Terminating && described.Converts() && within == metav1.NamespaceAll
		switch {
		case waiting[i] || stalled || unreadable && within != metav1.NamespaceAll:
			r.prepareAmongOthers(ctx, r.addKind(described, nil, within))
		case failures[i] != nil:
			gaps = append(gaps, kind.Gap(failures[i]))
		}
	}
	// Namespaces go last here too.
	slices.SortStableFunc(r.kinds, func(a, b *kindRescue) int { return cmp.Compare(orderOf(a.crd), orderOf(b.crd)) })
	for _, gap := range backend.Unexplained(gaps, r.sweep.deadAPIs) {
		if !r.ignoreUnobserved {
			r.record(gap.Name, errors.New("these could not be searched: "+text.Clip(gap.Reason, 200)))
		}
	}
	return ctx.Err()
}

func orderOf(kind *model.CRD) int {
	return slices.Index([]schema.GroupKind{model.CRDKind, model.NamespaceKind}, kind.GroupKind())
}

// prepareAmongOthers records why a kind cannot be rescued, so that the others still are.
func (r *rescue) prepareAmongOthers(ctx context.Context, kind *kindRescue) {
	err := kind.prepare(ctx)
	if errors.As(err, new(exit)) || errors.Is(err, errStop) {
		err = skip("its objects were not read; see above")
	}
	if err != nil {
		r.record(kind.crd.Name, err)
	}
}

func (r *rescue) findDeadAPIs(ctx context.Context) error {
	if len(r.sweep.namespaces) == 0 {
		return nil
	}
	all, err := backend.APIServices(ctx, r.clients)
	if err != nil {
		return fmt.Errorf("listing APIServices: %w", err)
	}
	for _, api := range all {
		if api.Fault == "" || api.Service.Name == "" {
			continue
		}
		health, err := backend.Inspect(ctx, r.clients, api.Service)
		if err != nil {
			return err
		}
		if health.Dead() {
			r.sweep.deadAPIs = append(r.sweep.deadAPIs, api)
		}
	}
	return nil
}

// awaitNamespace waits until the Namespace is gone, or says what Kubernetes still waits for.
func (r *rescue) awaitNamespace(ctx context.Context) error {
	name := r.sweep.namespaces[0]
	var live *corev1.Namespace
	patience := namespacePatience
	if !r.outcome.Applied {
		patience = time.Second
	}
	task := progress.Start(ctx, "Waiting for Kubernetes to finish namespace "+name, 0)
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(context.Context) (gone bool, err error) {
		live, err = r.clients.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		return apierrors.IsNotFound(err), kube.IgnoreNotFound(err)
	})
	task.End()
	switch {
	case err == nil:
		gone := sets.New[string]()
		for _, kind := range r.kinds {
			for _, t := range kind.targets {
				gone.Insert(ref(t.saved))
			}
		}
		r.settle(gone)
		r.say("Namespace %s is gone.", name)
		return nil
	case !wait.Interrupted(err) || ctx.Err() != nil:
		return err
	}
	r.say("Namespace %s is still there. Kubernetes last said:", name)
	for _, message := range doctor.NamespaceConditions(live) {
		r.wrap("", "  ", "  ", message)
	}
	r.advise("", "It tries again by itself. If that does not help, see", "kubectl lifeguard doctor")
	return exitProblem
}

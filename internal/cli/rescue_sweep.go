package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// sweep is what a search of every kind has found in the way of Terminating Namespaces.
type sweep struct {
	namespaces []string
	// contents are the objects that Kubernetes has yet to delete there.
	contents []kindContents
	// deadAPIs stop the deletion of every Namespace.
	deadAPIs []backend.APIService
	// inSpec are the finalizers to remove from the spec of the one Namespace that the user has named.
	inSpec []string
	named  *objects.Shelved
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
		r.sweep.contents[i].kind = kind.Described()
		if waiting[i] || needsConverting(r.sweep.contents[i].kind, failures[i], within) {
			r.prepareAmongOthers(ctx, r.addKind(r.sweep.contents[i].kind, nil, within))
		} else if failures[i] != nil {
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

// needsConverting reports whether a conversion may be what holds up the namespace that is searched or, in a search of
// all, the kind's CRD.
func needsConverting(kind *model.CRD, listFailure error, within string) bool {
	if within == metav1.NamespaceAll {
		return kind.Terminating && kind.Converts()
	}
	return kube.IsConversionFailure(listFailure)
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

package cluster

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
)

// Gap is a resource or an API group whose objects could not be listed.
type Gap struct {
	Name string `json:"name"`
	model.Fact
	// API is set if it is not even known which kinds that has.
	API schema.GroupVersion `json:"-"`
}

// AllKinds returns every kind that can have an owner or a finalizer. It takes custom kinds from their CRDs,
// because discovery prefers versions that need converting.
func (r Reader) AllKinds(ctx context.Context, crds []*model.CRD) ([]Kind, []Gap) {
	kinds := customKinds(crds)
	custom := sets.New[schema.GroupKind]()
	for _, crd := range crds {
		custom.Insert(crd.GroupKind())
	}
	lists, err := r.Clients.ServerPreferredResourcesWithContext(ctx)
	for _, list := range lists {
		kinds = append(kinds, slices.DeleteFunc(collectedKinds(list), func(kind Kind) bool { return custom.Has(kind.GroupKind) })...)
	}
	var gaps []Gap
	var partial *discovery.ErrGroupDiscoveryFailed
	switch {
	case errors.As(err, &partial):
		for version, err := range partial.Groups {
			gaps = append(gaps, Gap{Name: "the kinds of " + version.String(), Fact: kube.Unobserved(err), API: version})
		}
	case err != nil:
		gaps = append(gaps, Gap{Name: "the kinds of the cluster", Fact: kube.Unobserved(err)})
	}
	return kinds, gaps
}

// Visit sees an object of the kind at an index, and the version in which that could be read. It is called for
// several kinds at once.
type Visit func(i int, resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata)

// Scan visits the metadata of the objects of some kinds in the given namespaces, and maybe in others. It may visit
// an object twice. It returns each kind's failure. It lists Secrets too, so only the plugin calls it.
func (r Reader) Scan(ctx context.Context, kinds []Kind, namespaces sets.Set[string], visit Visit) []error {
	task := progress.Start(ctx, "Searching kinds", len(kinds))
	defer task.End()
	failures := make([]error, len(kinds))
	kube.InParallel(len(kinds), func(i int) {
		defer task.Step()
		failures[i] = kinds[i].each(ctx, r, namespaces, func(resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
			visit(i, resource, object)
		})
	})
	return failures
}

// Gap is the one that a failed list of the kind leaves.
func (k Kind) Gap(err error) Gap {
	return Gap{Name: k.Resource.GroupResource().String(), Fact: kube.Unobserved(err)}
}

package owned

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
)

// Child is an object that has owners.
type Child struct {
	// Kind has the resource in the version in which the object could be read.
	Kind      Kind
	Namespace string
	Name      string
	UID       types.UID
	Owners    []types.UID
	Deleting  bool
}

// Gap is a resource or an API group whose objects could not be listed.
type Gap struct {
	Name string `json:"name"`
	observe.Fact
}

// Roots are the objects whose children are wanted: the namespace of each, by its UID.
type Roots map[types.UID]string

// Children finds, live, what the roots own at any depth, sorted by kind and name. It lists the
// metadata of every kind, Secrets too, so only the plugin calls it.
func Children(ctx context.Context, clients *kube.Clients, all []*crds.CRD, roots Roots) ([]Child, []Gap) {
	namespaces := sets.New[string]()
	for _, namespace := range roots {
		namespaces.Insert(namespace)
	}
	kinds, gaps := allKinds(ctx, clients, all)
	if !namespaces.Has(metav1.NamespaceAll) {
		// A namespaced object can own only what is in its namespace.
		kinds = slices.DeleteFunc(kinds, func(kind Kind) bool { return !kind.Namespaced })
	}

	byOwner := map[types.UID][]*Child{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for _, kind := range kinds {
		group.Go(func() error {
			found, err := kind.children(ctx, clients, namespaces)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				gaps = append(gaps, Gap{Name: kind.Resource.GroupResource().String(), Fact: observe.Failed(err)})
			}
			for _, child := range found {
				for _, owner := range child.Owners {
					byOwner[owner] = append(byOwner[owner], child)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are gaps.
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.Name, b.Name) })
	return descend(roots, byOwner), gaps
}

// allKinds takes custom kinds from their CRDs, because discovery prefers versions that need converting.
func allKinds(ctx context.Context, clients *kube.Clients, all []*crds.CRD) ([]Kind, []Gap) {
	kinds := customKinds(all)
	custom := sets.New[schema.GroupKind]()
	for _, crd := range all {
		custom.Insert(crd.GroupKind())
	}
	lists, err := clients.ServerPreferredResourcesWithContext(ctx)
	for _, list := range lists {
		kinds = append(kinds, slices.DeleteFunc(collectedKinds(list), func(kind Kind) bool { return custom.Has(kind.GroupKind) })...)
	}
	var gaps []Gap
	var partial *discovery.ErrGroupDiscoveryFailed
	switch {
	case errors.As(err, &partial):
		for version, err := range partial.Groups {
			gaps = append(gaps, Gap{Name: "the kinds of " + version.String(), Fact: observe.Failed(err)})
		}
	case err != nil:
		gaps = append(gaps, Gap{Name: "the kinds of the cluster", Fact: observe.Failed(err)})
	}
	return kinds, gaps
}

// children returns those objects of the kind that have any owner.
func (k Kind) children(ctx context.Context, clients *kube.Clients, namespaces sets.Set[string]) (map[types.UID]*Child, error) {
	found := map[types.UID]*Child{}
	err := k.each(ctx, clients, namespaces, func(resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
		if len(object.OwnerReferences) == 0 {
			return
		}
		child := &Child{Kind: k, Namespace: object.Namespace, Name: object.Name, UID: object.UID, Deleting: object.DeletionTimestamp != nil}
		child.Kind.Resource = resource
		for _, owner := range object.OwnerReferences {
			child.Owners = append(child.Owners, owner.UID)
		}
		found[object.UID] = child
	})
	return found, err
}

// descend collects all that is below the roots, and is no root itself.
func descend(roots Roots, byOwner map[types.UID][]*Child) []Child {
	var children []Child
	seen := sets.KeySet(roots)
	for queue := seen.UnsortedList(); len(queue) > 0; queue = queue[1:] {
		for _, child := range byOwner[queue[0]] {
			if !seen.Has(child.UID) {
				seen.Insert(child.UID)
				children = append(children, *child)
				queue = append(queue, child.UID)
			}
		}
	}
	slices.SortFunc(children, func(a, b Child) int {
		return cmp.Or(cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return children
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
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
	model.Fact
}

// Roots are the objects whose children are wanted: the namespace of each, by its UID.
type Roots map[types.UID]string

// Children finds, live, what the roots own at any depth, sorted by kind and name. It lists the
// metadata of every kind, Secrets too, so only the plugin calls it.
func (r Reader) Children(ctx context.Context, all []*model.CRD, roots Roots) ([]Child, []Gap) {
	namespaces := sets.New[string]()
	for _, namespace := range roots {
		namespaces.Insert(namespace)
	}
	kinds, gaps := allKinds(ctx, r.Clients, all)
	if !namespaces.Has(metav1.NamespaceAll) {
		// A namespaced object can own only what is in its namespace.
		kinds = slices.DeleteFunc(kinds, func(kind Kind) bool { return !kind.Namespaced })
	}

	found := make([]map[types.UID]*Child, len(kinds))
	failures := make([]error, len(kinds))
	kube.InParallel(len(kinds), func(i int) {
		found[i], failures[i] = kinds[i].children(ctx, r.Clients, namespaces)
	})
	owned := map[types.UID]*Child{}
	for i, kind := range kinds {
		maps.Copy(owned, found[i])
		if failures[i] != nil {
			gaps = append(gaps, Gap{Name: kind.Resource.GroupResource().String(), Fact: kube.Unobserved(failures[i])})
		}
	}
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.Name, b.Name) })
	return descendants(roots, owned), gaps
}

// allKinds returns every kind that can have an owner. It takes custom kinds from their CRDs, because
// discovery prefers versions that need converting.
func allKinds(ctx context.Context, clients *kube.Clients, all []*model.CRD) ([]Kind, []Gap) {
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
			gaps = append(gaps, Gap{Name: "the kinds of " + version.String(), Fact: kube.Unobserved(err)})
		}
	case err != nil:
		gaps = append(gaps, Gap{Name: "the kinds of the cluster", Fact: kube.Unobserved(err)})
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

// descendants picks, among all objects that have owners, those below the roots.
func descendants(roots Roots, owned map[types.UID]*Child) []Child {
	byOwner := map[types.UID][]types.UID{}
	for uid, child := range owned {
		for _, owner := range child.Owners {
			byOwner[owner] = append(byOwner[owner], uid)
		}
	}
	var children []Child
	for _, uid := range impact.Descendants(sets.KeySet(roots), byOwner) {
		children = append(children, *owned[uid])
	}
	slices.SortFunc(children, func(a, b Child) int {
		return cmp.Or(cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return children
}

package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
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

// Roots are the objects whose children are wanted: the namespace of each, by its UID.
type Roots map[types.UID]string

// Children finds, live, what the roots own at any depth, sorted by kind and name. It does not search the CRDs that
// skipped names. Only the plugin calls it.
func (r Reader) Children(ctx context.Context, all []*model.CRD, roots Roots, skipped []string) ([]Child, []Gap) {
	namespaces := sets.New[string]()
	for _, namespace := range roots {
		namespaces.Insert(namespace)
	}
	kinds, gaps := r.AllKinds(ctx, all)
	kinds = slices.DeleteFunc(kinds, func(kind Kind) bool { return kind.CRD != nil && slices.Contains(skipped, kind.CRD.Name) })
	if !namespaces.Has(metav1.NamespaceAll) {
		// A namespaced object can own only what is in its namespace.
		kinds = slices.DeleteFunc(kinds, func(kind Kind) bool { return !kind.Namespaced })
	}

	found := make([]map[types.UID]*Child, len(kinds))
	failures := r.Scan(ctx, kinds, namespaces, func(i int, resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
		if len(object.OwnerReferences) == 0 {
			return
		}
		if found[i] == nil {
			found[i] = map[types.UID]*Child{}
		}
		found[i][object.UID] = newChild(kinds[i], resource, object)
	})
	owned := map[types.UID]*Child{}
	for i, kind := range kinds {
		maps.Copy(owned, found[i])
		if failures[i] != nil {
			gaps = append(gaps, kind.Gap(failures[i]))
		}
	}
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.Name, b.Name) })
	return descendants(roots, owned), gaps
}

func newChild(kind Kind, resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) *Child {
	child := &Child{Kind: kind, Namespace: object.Namespace, Name: object.Name, UID: object.UID, Deleting: object.DeletionTimestamp != nil}
	child.Kind.Resource = resource
	for _, owner := range object.OwnerReferences {
		child.Owners = append(child.Owners, owner.UID)
	}
	return child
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

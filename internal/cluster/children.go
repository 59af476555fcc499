package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Child is an object below some roots: one of them owns it at any depth, or owns its Namespace or its CRD.
type Child struct {
	// Kind has the resource in the version in which the object could be read.
	Kind      Kind
	Namespace string
	Name      string
	UID       types.UID
	Owners    []types.UID
	Deleting  bool
	// Goes means that the deletion of the roots takes it along. Otherwise another owner keeps it.
	Goes bool
}

// Roots are the objects whose children are wanted: the namespace of each, by its UID.
type Roots map[types.UID]string

// Has reports whether an owner is among the roots.
func (r Roots) Has(owner metav1.OwnerReference) bool {
	_, found := r[owner.UID]
	return found
}

// Family is the children of some roots, sorted by kind and name, and the graph in which they were found.
type Family struct {
	Children []Child
	Graph    *graph.Graph
}

// Children finds, live, all that is below the roots. It does not search the CRDs that skipped names. Only the plugin calls it.
func (r Reader) Children(ctx context.Context, crds []*model.CRD, roots Roots, skipped []string) (Family, []Gap) {
	namespaces := sets.New(slices.Collect(maps.Values(roots))...)
	kinds, gaps := r.AllKinds(ctx, crds)
	kinds = slices.DeleteFunc(kinds, func(kind Kind) bool { return kind.CRD != nil && slices.Contains(skipped, kind.CRD.Name) })
	search := &descent{graph: graph.New(), kinds: map[types.UID]*Kind{}, ownedNamespaces: sets.New[string]()}
	for uid := range roots {
		// A root has no edges but its owner references. What is in a Namespace or a CRD that is being deleted goes anyway.
		search.graph.Add(graph.Object{UID: uid, Deleting: true})
	}
	if !namespaces.Has(metav1.NamespaceAll) {
		// A namespaced object can own only what is in its namespace.
		kinds = slices.DeleteFunc(kinds, func(kind Kind) bool { return !kind.Namespaced })
	} else if err := search.readContainers(ctx, r, crds); err != nil {
		gaps = append(gaps, Gap{Name: "the owners of Namespaces", Fact: kube.Unobserved(err)})
	}
	read := slices.Clone(kinds)
	failures := r.Scan(ctx, kinds, namespaces, func(i int, resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
		read[i].Resource = resource
		search.see(&read[i], object)
	})
	for i, kind := range kinds {
		if failures[i] != nil {
			gaps = append(gaps, kind.Gap(failures[i]))
		}
	}
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.Name, b.Name) })
	return search.family(roots), gaps
}

// descent collects the objects that could be below a root.
type descent struct {
	ownedNamespaces sets.Set[string]
	// defined has the kind that each CRD defines.
	defined map[types.UID]schema.GroupKind

	mu    sync.Mutex
	graph *graph.Graph
	kinds map[types.UID]*Kind
}

// readContainers finds the Namespaces that have owners, and notes the CRDs. Their objects can go without having an owner.
func (d *descent) readContainers(ctx context.Context, r Reader, crds []*model.CRD) error {
	d.defined = map[types.UID]schema.GroupKind{}
	for _, crd := range crds {
		d.defined[crd.UID] = crd.GroupKind()
	}
	namespaces, err := r.namespaces(ctx)
	for _, namespace := range namespaces {
		if len(namespace.OwnerReferences) > 0 {
			d.ownedNamespaces.Insert(namespace.Name)
		}
	}
	return err
}

func (d *descent) see(kind *Kind, object *metav1.PartialObjectMetadata) {
	hasOwnedCRD := kind.CRD != nil && len(kind.CRD.OwnerReferences) > 0
	if len(object.OwnerReferences) == 0 && object.DeletionTimestamp == nil && !hasOwnedCRD && !d.ownedNamespaces.Has(object.Namespace) {
		return
	}
	vertex := vertexOf(kind.GroupKind, object)
	vertex.Defines = d.defined[object.UID]
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.graph.Add(vertex) {
		d.kinds[object.UID] = kind
	}
}

func (d *descent) family(roots Roots) Family {
	deleted := slices.Collect(maps.Keys(roots))
	going := sets.New(d.graph.Along(deleted, nil)...)
	family := Family{Graph: d.graph}
	for _, object := range d.graph.Below(deleted) {
		family.Children = append(family.Children, Child{
			Kind: *d.kinds[object.UID], Namespace: object.Namespace, Name: object.Name, UID: object.UID,
			Owners: object.Owners, Deleting: object.Deleting, Goes: going.Has(object),
		})
	}
	slices.SortFunc(family.Children, func(a, b Child) int {
		return cmp.Or(cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return family
}

// Package graph says what goes along when objects are deleted. The guard, the snapshot, drain, rescue and backup all
// ask it, and restore creates objects in its order.
//
// An object goes when its last owner goes, when its Namespace goes, when its CRD goes, and when the Application or
// Kustomization that installed it goes. Owner references have no index, so each caller adds the objects that it has read.
package graph

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Object is a vertex, with the edges that lead to it.
type Object struct {
	model.ObjectRef
	UID types.UID
	// Owners need not be in the graph. One that is not in it keeps the object alive, unless a question deletes it.
	Owners []types.UID
	// Controller is the owner that manages the object, if there is one.
	Controller types.UID
	// Installer is the Application or Kustomization that deletes the object when it is deleted itself.
	Installer types.UID
	// Defines is the kind of a CRD's objects.
	Defines schema.GroupKind
	// Deleting means that the object is being deleted already, and so keeps nothing alive that it owns.
	Deleting bool
}

// NewObject makes the vertex of an object with some owner references.
func NewObject(ref model.ObjectRef, uid types.UID, references []metav1.OwnerReference) Object {
	object := Object{ObjectRef: ref, UID: uid}
	for _, reference := range references {
		object.Owners = append(object.Owners, reference.UID)
		if ptr.Deref(reference.Controller, false) {
			object.Controller = reference.UID
		}
	}
	return object
}

// FromNode makes the vertex of a node.
func FromNode(node model.Node) Object {
	object := NewObject(node.ObjectRef, node.UID, node.OwnerReferences)
	object.Deleting = node.Deleting
	return object
}

// FromCRD makes the vertex of a CRD.
func FromCRD(crd *model.CRD) Object {
	object := FromNode(crd.Node())
	object.Defines = crd.GroupKind()
	return object
}

// Graph is some objects, and the edges between them. Its answers keep the order in which the objects were added.
type Graph struct {
	objects []*Object
	byUID   map[types.UID]*Object

	// These lead down, from an owner, an installer, the name of a Namespace and a kind.
	owned, installed map[types.UID][]*Object
	contents         map[string][]*Object
	instances        map[schema.GroupKind][]*Object

	// These lead up, to a Namespace and to a CRD.
	namespaces  map[string]*Object
	definitions map[schema.GroupKind]*Object
}

// New returns an empty graph.
func New() *Graph {
	return &Graph{
		byUID:       map[types.UID]*Object{},
		owned:       map[types.UID][]*Object{},
		installed:   map[types.UID][]*Object{},
		contents:    map[string][]*Object{},
		instances:   map[schema.GroupKind][]*Object{},
		namespaces:  map[string]*Object{},
		definitions: map[schema.GroupKind]*Object{},
	}
}

// Add adds an object, and reports whether it is new. Of two with the same UID, the first stands.
func (g *Graph) Add(object Object) bool {
	if g.Has(object.UID) {
		return false
	}
	added := &object
	g.objects = append(g.objects, added)
	g.byUID[object.UID] = added
	g.instances[object.GroupKind] = append(g.instances[object.GroupKind], added)
	for _, owner := range object.Owners {
		g.owned[owner] = append(g.owned[owner], added)
	}
	if object.Installer != "" {
		g.installed[object.Installer] = append(g.installed[object.Installer], added)
	}
	if object.Namespace != "" {
		g.contents[object.Namespace] = append(g.contents[object.Namespace], added)
	}
	if object.GroupKind == model.NamespaceKind {
		g.namespaces[object.Name] = added
	}
	if !object.Defines.Empty() {
		g.definitions[object.Defines] = added
	}
	return true
}

// Has reports whether an object has been added.
func (g *Graph) Has(uid types.UID) bool { return g.byUID[uid] != nil }

// Get returns an object that has been added, or nil.
func (g *Graph) Get(uid types.UID) *Object { return g.byUID[uid] }

// OfKind returns the objects of a kind. The caller must not change them.
func (g *Graph) OfKind(kind schema.GroupKind) []*Object { return g.instances[kind] }

// In returns the objects in a namespace. The caller must not change them.
func (g *Graph) In(namespace string) []*Object { return g.contents[namespace] }

// taken returns the objects that surely go with one, whatever owners they have.
func (g *Graph) taken(uid types.UID) []*Object {
	switch object := g.byUID[uid]; {
	case object == nil:
		return g.installed[uid]
	case object.GroupKind == model.NamespaceKind:
		return g.contents[object.Name]
	case !object.Defines.Empty():
		return g.instances[object.Defines]
	}
	return g.installed[uid]
}

// parents returns all that has an edge to an object, also the owners that are not in the graph.
func (g *Graph) parents(object *Object) []types.UID {
	parents := slices.Clone(object.Owners)
	if object.Installer != "" {
		parents = append(parents, object.Installer)
	}
	for _, parent := range []*Object{g.namespaces[object.Namespace], g.definitions[object.GroupKind]} {
		if parent != nil {
			parents = append(parents, parent.UID)
		}
	}
	return parents
}

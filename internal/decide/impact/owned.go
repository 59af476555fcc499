package impact

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Owned finds the custom resources that a change erases through their owners. Show it the objects of the kinds that are
// searched, and then call Resolve, which notes them in the change.
type Owned struct {
	change *model.Change
	kinds  model.Kinds
	// searched are the affected kinds, and erasedKinds those among them whose CRD goes.
	searched, erasedKinds sets.Set[schema.GroupKind]
	// nodes are the UIDs of the change's Nodes, and ownedNamespaces the Namespaces that have owners.
	nodes           sets.Set[types.UID]
	ownedNamespaces sets.Set[string]

	graph *graph.Graph
	// withCRD are the owners that go with their CRD, and otherwise those that go in any other way. own are the
	// remover's own among both.
	withCRD, otherwise, own sets.Set[types.UID]
	erasesSome              bool
	namespaces              sets.Set[string]
}

// NewOwned starts anew, with nothing known to be collected. goes reports whether an affected CRD is really deleted.
func NewOwned(change *model.Change, cluster Cluster, affected []AffectedCRD, goes func(AffectedCRD) bool) *Owned {
	o := &Owned{
		change: change, kinds: model.NewKinds(cluster.CRDs), graph: graph.New(),
		searched: sets.New[schema.GroupKind](), erasedKinds: sets.New[schema.GroupKind](),
		nodes: sets.New[types.UID](), ownedNamespaces: sets.New[string](), namespaces: change.Namespaces.Clone(),
		withCRD: sets.New[types.UID](), otherwise: sets.New[types.UID](), own: sets.New[types.UID](),
	}
	clear(change.Collected)
	clear(change.CollectedKinds)
	for _, crd := range affected {
		o.searched.Insert(crd.CRD.GroupKind())
		if goes(crd) {
			o.erasedKinds.Insert(crd.CRD.GroupKind())
		}
	}
	for _, node := range change.Nodes {
		o.nodes.Insert(node.UID)
	}
	for _, namespace := range cluster.Namespaces {
		if len(namespace.OwnerReferences) > 0 && !change.Has(namespace.ObjectRef) {
			o.ownedNamespaces.Insert(namespace.Name)
			o.graph.Add(graph.FromNode(namespace))
			o.noteOwners(namespace.OwnerReferences, metav1.NamespaceNone)
		}
	}
	return o
}

// ErasesKinds reports whether some CRD goes, whose objects may own others in any namespace.
func (o *Owned) ErasesKinds() bool { return len(o.erasedKinds) > 0 }

// MayCollect reports whether the change may erase custom resources, which others may then follow.
func (o *Owned) MayCollect() bool {
	byName, anyKind := kindsByName(o.change)
	for ref := range o.change.Nodes {
		byName.Insert(ref.GroupKind)
	}
	isSearchedCustomKind := func(kind schema.GroupKind) bool { return o.kinds[kind] != nil && o.searched.Has(kind) }
	return o.ErasesKinds() || len(o.change.Namespaces) > 0 || anyKind || slices.ContainsFunc(byName.UnsortedList(), isSearchedCustomKind)
}

// MayBeOwn reports whether Resolve could find an object to be the remover's own.
func (o *Owned) MayBeOwn(object model.Object) bool {
	controller := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: object.OwnerReferences})
	return controller != nil && (o.isDeleted(*controller, object.Namespace) || o.searched.Has(model.KindOf(*controller)))
}

// isDeleted reports whether the remover deletes an owner by name, or takes it along as a part of an operator.
func (o *Owned) isDeleted(owner metav1.OwnerReference, namespace string) bool {
	ref := model.ObjectRef{GroupKind: model.KindOf(owner), Namespace: namespace, Name: owner.Name}
	if namespaced, isKnown := isNamespaced(o.kinds, ref); isKnown && !namespaced {
		ref.Namespace = metav1.NamespaceNone
	}
	return o.nodes.Has(owner.UID) || o.change.ByName.Has(ref)
}

// noteOwners notes those that a reference alone shows to go, and reports whether any of them could.
func (o *Owned) noteOwners(references []metav1.OwnerReference, namespace string) (mayGo bool) {
	for _, owner := range references {
		switch kind := model.KindOf(owner); {
		case o.isDeleted(owner, namespace):
			o.otherwise.Insert(owner.UID)
			o.own.Insert(owner.UID)
		case o.erasedKinds.Has(kind):
			o.withCRD.Insert(owner.UID)
		case o.kinds[kind] == nil:
			continue
		}
		mayGo = true
	}
	return mayGo
}

// See takes in an object. It keeps only one that has an owner, or is in a Namespace, that could go.
func (o *Owned) See(crd *model.CRD, effect Effect) {
	if crd.BuiltIn {
		return
	}
	erased := effect.ByName || effect.InNamespace || o.erasedKinds.Has(crd.GroupKind())
	o.erasesSome = o.erasesSome || erased
	if effect.ByName || effect.InNamespace {
		o.otherwise.Insert(effect.UID)
	}
	if erased && effect.Own {
		o.own.Insert(effect.UID)
	}
	if !o.noteOwners(effect.OwnerReferences, effect.Namespace) && !o.ownedNamespaces.Has(effect.Namespace) {
		return
	}
	ref := model.ObjectRef{GroupKind: crd.GroupKind(), Namespace: effect.Namespace, Name: effect.Name}
	object := graph.FromNode(model.Node{ObjectRef: ref, Ties: effect.Ties})
	if i := slices.IndexFunc(object.Owners, o.nodes.Has); i >= 0 && !o.searched.Has(ref.GroupKind) {
		// OLM's references to a ClusterServiceVersion name no controller. A ServiceMonitor that it owns is a part of the operator.
		object.Controller = object.Owners[i]
	}
	o.graph.Add(object)
}

// SeeUnlisted notes that the objects of a kind could not be listed, and may be erased.
func (o *Owned) SeeUnlisted() {
	o.erasesSome = true
}

// ErasesSome reports whether some custom resource is erased, or may be.
func (o *Owned) ErasesSome() bool { return o.erasesSome }

// Namespaces are those that go, by name or with an owner, as of the last Resolve.
func (o *Owned) Namespaces() sets.Set[string] { return o.namespaces }

// Resolve notes in the change what goes with an owner, and reports whether that changes the effect on any object.
func (o *Owned) Resolve() (changed bool) {
	collected := map[types.UID]model.Collection{}
	for _, object := range o.graph.Along(o.otherwise.UnsortedList(), nil) {
		collected[object.UID] = model.Collection{Anyway: true}
	}
	for _, object := range o.graph.Along(o.otherwise.Union(o.withCRD).UnsortedList(), nil) {
		if !o.erasedKinds.Has(object.GroupKind) {
			collected[object.UID] = model.Collection{Anyway: collected[object.UID].Anyway}
		}
	}
	for _, object := range o.graph.Controlled(o.own.UnsortedList()) {
		if collection, goes := collected[object.UID]; goes || o.erasedKinds.Has(object.GroupKind) || o.otherwise.Has(object.UID) {
			collection.Own = true
			collected[object.UID] = collection
		}
	}
	for uid := range collected {
		if object := o.graph.Get(uid); object.GroupKind == model.NamespaceKind {
			o.namespaces.Insert(object.Name)
			delete(collected, uid)
		} else {
			o.change.CollectedKinds.Insert(object.GroupKind)
		}
	}
	changed = !maps.Equal(collected, o.change.Collected)
	maps.Copy(o.change.Collected, collected)
	return changed
}

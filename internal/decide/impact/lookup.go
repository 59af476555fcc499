package impact

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Find returns the live object that a manifest's entry names, if it has been read.
func (l *Lineage) Find(ref model.ObjectRef) (model.Node, bool) {
	node, found := l.known[ref]
	if !found {
		ref.Namespace = ""
		node, found = l.known[ref]
	}
	return node, found
}

// FindAll returns those of a manifest's objects that can matter: all of the kinds that a Cluster has, and
// the owners of operators.
func (l *Lineage) FindAll(listed []model.ObjectRef) []model.Node {
	var nodes []model.Node
	for _, ref := range listed {
		if node, found := l.Find(ref); found && (isClusterKind(ref) || l.Has(node.ObjectRef)) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Has reports whether the deletion of an object might harm a custom resource.
func (l *Lineage) Has(ref model.ObjectRef) bool { return l.reach[ref] != 0 }

// MightHarm reports whether deleting a manifest's objects might, whichever Owners the live ones name.
func (l *Lineage) MightHarm(listed []model.ObjectRef) bool {
	return slices.ContainsFunc(l.FindAll(listed), func(node model.Node) bool { return l.Has(node.ObjectRef) })
}

// UIDs identify those nodes of a change whose deletion might.
func (l *Lineage) UIDs(change *model.Change) []types.UID {
	var uids []types.UID
	for _, node := range change.Sorted() {
		if l.Has(node.ObjectRef) {
			uids = append(uids, node.UID)
		}
	}
	return uids
}

// Managers returns the installers that a node names, by a mark or as its owner.
func (l *Lineage) Managers(node model.Node) []model.Node {
	parents, _ := l.above(node)
	var managers []model.Node
	for _, parent := range parents {
		if model.IsInstaller(parent.GroupKind) {
			managers = append(managers, parent.Node)
		}
	}
	return managers
}

// Installs reports whether an installer is among a node's Managers.
func (l *Lineage) Installs(installer, node model.Node) bool {
	return slices.ContainsFunc(l.Managers(node), func(manager model.Node) bool { return manager.UID == installer.UID })
}

// Gap says why some owners of an operator are unobserved, if any are. What only a tenant's references
// lead to is no gap.
func (l *Lineage) Gap() (model.Fact, bool) {
	for _, node := range l.traced {
		if l.reach[node.ObjectRef] != Wide {
			continue
		}
		kinds := []schema.GroupKind{node.GroupKind}
		for _, owner := range node.Marks.Owners() {
			ref, _ := owner.Object()
			kinds = append(kinds, ref.GroupKind)
		}
		for _, kind := range kinds {
			if fact, asked := l.listed[kind]; asked && fact.State == model.Unobserved {
				return fact, true
			}
		}
	}
	return model.Fact{}, false
}

package impact

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Prune fills a change with the workloads that a sync prunes. It reports false if the deletion of a node
// is no step of such a prune.
func (l *Lineage) Prune(installer model.Installer, node model.Node, change *model.Change) bool {
	pruned := installer.Prune()
	if installer.Sync != model.Announced {
		pruned.Only = sets.New(node.ObjectRef)
	}
	// The CRDs and owners of a prune are judged each at its own deletion. So is a Namespace, but only while
	// its operator is still there.
	maps.DeleteFunc(pruned.Only, func(ref model.ObjectRef, _ sets.Empty) bool {
		return !ref.IsWorkload() && ref.GroupKind != model.ServiceKind && ref.GroupKind != model.NamespaceKind
	})
	cascade := l.Cascade(change)
	cascade.Drop(installer, pruned)
	cascade.Spread()
	return len(change.Workloads) > 0 && (!node.IsWorkload() || change.Has(node.ObjectRef))
}

// PruneHeirs returns the workloads that take over from those that a prune deletes.
func (l *Lineage) PruneHeirs(installer model.Installer, change *model.Change) []model.Workload {
	return append(l.Twins(change), l.staying(change, func(workload *model.Workload) bool {
		_, listed := installer.Inventory[workload.Ref()]
		// Flux applies first, and then prunes one by one. So only what is new is sure to stay.
		isNew := !listed && workload.Marks.NameAny(installer.Owners)
		return isNew || listed && installer.Sync == model.Announced
	})...)
}

// MayRecreate reports whether a sync may be deleting a workload only to create it again, or another in
// its place. Argo CD prunes before it applies.
func (l *Lineage) MayRecreate(installer model.Installer, node model.Node) bool {
	if installer.Sync != model.Announced {
		return installer.Replaces || node.Marks.Of(installer.Owners[0].Kind).Replace
	}
	for ref, entry := range installer.Inventory {
		if _, exists := l.known[ref]; ref.IsWorkload() && !entry.Extraneous && !exists {
			return true
		}
	}
	return false
}

package impact

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// LoseServices adds the Services that are deleted, or are left without a workload. Call it once the
// Heirs are known.
func (c Cluster) LoseServices(change *model.Change) {
	for _, service := range c.Services {
		deleted := change.Namespaces.Has(service.Namespace) || slices.ContainsFunc(change.Drops, func(drop model.Drop) bool {
			return drop.Deletes(service.Node().ObjectRef, service.Marks)
		})
		abandoned := !deleted && c.isAbandoned(service, change)
		if (deleted || abandoned) && !c.Config.For(service.Marks.Release()).Ignore {
			change.Services.Insert(service.NamespacedName)
		}
	}
}

// isAbandoned reports whether a Service loses its last workload. If it loses only some, one that stays is a ground.
func (c Cluster) isAbandoned(service model.Service, change *model.Change) bool {
	if !slices.ContainsFunc(change.Workloads, service.Selects) {
		return false
	}
	for _, workloads := range [][]model.Workload{change.Heirs, c.Workloads} {
		for _, workload := range workloads {
			// An heir that a manifest has yet to create has no UID.
			isLive := workload.UID != ""
			if !service.Selects(workload) || !workload.Running || isLive && change.Has(workload.Ref()) {
				continue
			}
			if isLive {
				change.Grounds = append(change.Grounds, workload.Node())
			}
			return false
		}
	}
	return true
}

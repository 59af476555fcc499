package impact

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Guarded is what the guard must be told about: whose removal might harm a custom resource.
type Guarded struct {
	Owners []model.Owner
	// Namespaces are the Owners' own, and those in which their workloads run.
	Namespaces []string
	// OperatorNamespaces are those, and the ones in which an operator without an Owner runs.
	OperatorNamespaces []string
}

// FindGuarded works the Owners out from the marks on live objects. What an Owner ships is only in its
// record, so one whose workloads may write any custom resource counts. self is lifeguard's own.
func FindGuarded(cluster Cluster, services []model.Service, self model.Owner) Guarded {
	parts := Parts(cluster, services)
	changes := changesBy(parts, func(part model.Part) string {
		if !part.Owner.Exists() || part.Owner.Is(self) || cluster.Config.For(part.Owner).Ignore {
			return ""
		}
		return part.Owner.Title()
	})

	var guarded Guarded
	namespaces := sets.New[string]()
	everyCRD := crdNames(cluster.CRDs)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		change := changes[key]
		if !mightHarm(change, cluster, everyCRD) {
			continue
		}
		guarded.Owners = append(guarded.Owners, change.Owners[0])
		namespaces.Insert(change.Owners[0].Namespace)
		for _, workload := range change.Workloads {
			namespaces.Insert(workload.Namespace)
		}
	}
	guarded.Namespaces = sets.List(namespaces)
	for namespace, change := range changesBy(parts, namespaceIfOwnerless) {
		if mightHarm(change, cluster, everyCRD) {
			namespaces.Insert(namespace)
		}
	}
	guarded.OperatorNamespaces = sets.List(namespaces)
	return guarded
}

// changesBy groups parts into one removal for each key, and leaves out those whose key is "". The parts
// of one key must have the same Owner, or none.
func changesBy(parts []model.Part, keyOf func(model.Part) string) map[string]*model.Change {
	changes := map[string]*model.Change{}
	for _, part := range parts {
		key := keyOf(part)
		if key == "" {
			continue
		}
		if changes[key] == nil {
			changes[key] = new(model.NewChange(part.Owner))
		}
		changes[key].Add(part)
	}
	return changes
}

func namespaceIfOwnerless(part model.Part) string {
	if part.Owner.Exists() {
		return ""
	}
	return part.Namespace
}

// MightHarm reports whether deleting the listed objects might harm a custom resource, whichever Owner
// the live objects name.
func MightHarm(listed sets.Set[model.ObjectRef], cluster Cluster, services []model.Service) bool {
	change := model.NewChange()
	for ref := range listed {
		// A manifest gives a cluster-scoped object some namespace too.
		if ref.GroupKind == model.CRDKind {
			change.CRDs.Insert(ref.Name)
		}
	}
	for _, part := range Parts(cluster, services) {
		if listed.Has(part.ObjectRef) {
			change.Add(part)
		}
	}
	return mightHarm(&change, cluster, crdNames(cluster.CRDs))
}

func mightHarm(change *model.Change, cluster Cluster, everyCRD sets.Set[string]) bool {
	change.Shipped = everyCRD
	// No Namespace goes, so the workloads that stay do not matter.
	cluster.Workloads = nil
	return len(Affected(change, cluster)) > 0
}

func crdNames(crds []*model.CRD) sets.Set[string] {
	all := sets.New[string]()
	for _, crd := range crds {
		all.Insert(crd.Name)
	}
	return all
}

// Parts returns the CRDs, the workloads and the Services of a cluster as parts.
func Parts(cluster Cluster, services []model.Service) []model.Part {
	var parts []model.Part
	for _, crd := range cluster.CRDs {
		parts = append(parts, crd.Part())
	}
	for _, workload := range cluster.Workloads {
		parts = append(parts, workload.Part())
	}
	for _, service := range services {
		parts = append(parts, service.Part())
	}
	return parts
}

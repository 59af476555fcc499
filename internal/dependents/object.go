package dependents

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/finalizer"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
)

// harmTo returns all that would happen to one object, whether or not it counts.
func (s Stake) harmTo(object metav1.Object) Harm {
	var harm Harm
	controlled := s.controls.Holds(object.GetNamespace(), object.GetName())
	if s.converts {
		harm |= Unreadable
	}
	if controlled && len(finalizer.Of(object)) > 0 {
		harm |= Undeletable
	}
	withNamespace := s.removal.Namespaces.Has(object.GetNamespace()) && (controlled || s.converts || s.ownsCRD)
	if s.deletesCRD || withNamespace || s.deletesByName(object) {
		harm |= Erased
	}
	return harm
}

// exemption returns the harms that do not count for an object, unless it owns a volume claim.
func (s Stake) exemption(object metav1.Object) Harm {
	marked := release.Of(object)
	own := s.config.IsBookkeeping(s.CRD.Name, object) || s.deletesByName(object) && (marked == s.removal.Release || marked == release.ID{})
	switch {
	case len(finalizer.Of(object)) == 0 && (own || isDerived(object)), own && s.removal.Cleans:
		return AnyHarm
	case own:
		return Erased
	}
	return 0
}

func (s Stake) deletesByName(object metav1.Object) bool {
	deletes := s.removal.Deletes[s.CRD.GroupKind()]
	return deletes != nil && deletes(object)
}

// subjectKinds are what scanners and network plugins describe in objects that they can make again.
var subjectKinds = sets.New(
	schema.GroupKind{Kind: "Pod"}, schema.GroupKind{Kind: "Node"}, schema.GroupKind{Kind: "Service"},
	schema.GroupKind{Kind: "ReplicationController"}, schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"},
	schema.GroupKind{Group: "apps", Kind: "Deployment"}, schema.GroupKind{Group: "apps", Kind: "ReplicaSet"},
	schema.GroupKind{Group: "apps", Kind: "StatefulSet"}, schema.GroupKind{Group: "apps", Kind: "DaemonSet"},
	schema.GroupKind{Group: "batch", Kind: "Job"}, schema.GroupKind{Group: "batch", Kind: "CronJob"},
)

// isDerived reports whether an object has owners, and only of those kinds. Any other owned object may
// hold data that its owner cannot bring back, as a database does.
func isDerived(object metav1.Object) bool {
	owners := object.GetOwnerReferences()
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
		return !subjectKinds.Has(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	})
}

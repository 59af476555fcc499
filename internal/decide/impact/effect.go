package impact

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Effect is what a Change does to one object, and what sort of object that is.
type Effect struct {
	model.Object
	Harm model.Harm
	// Controlled means that the object's controller goes.
	Controlled bool
	// Own means that it is the remover's own: this removal deletes it by name, or it is bookkeeping.
	Own bool
	// Derived means that a controller makes it again from its owners, as a scanner does with a report.
	Derived bool
	// Foreign means that its Owner is not being removed, and would make it again.
	Foreign bool
}

// Evaluate returns all that would happen to an object of the CRD, whether or not it counts.
func (a AffectedCRD) Evaluate(object model.Object) Effect {
	effect := Effect{
		Object:     object,
		Controlled: a.controlled.Has(object.Namespace, object.Name),
		Derived:    isDerived(object),
		Foreign:    object.Owner.Exists() && !object.Owner.In(a.change.Owners),
	}
	byName := a.deletesByName(object)
	effect.Own = byName && !effect.Foreign || a.config.IsBookkeeping(a.CRD.Name, object.Name)

	if a.losesConversion {
		effect.Harm |= model.Unreadable
	}
	if effect.Controlled && len(object.Finalizers) > 0 {
		effect.Harm |= model.Undeletable
	}
	isOperators := effect.Controlled || a.losesConversion || a.belongs
	if a.Goes || byName || isOperators && a.change.Namespaces.Has(object.Namespace) {
		effect.Harm |= model.Erased
	}
	return effect
}

func (a AffectedCRD) deletesByName(object model.Object) bool {
	if !a.someByName {
		return false
	}
	ref := model.ObjectRef{GroupKind: a.CRD.GroupKind(), Namespace: cmp.Or(object.Namespace, a.change.DefaultNamespace), Name: object.Name}
	// An object with an owner reference has only inherited its Owner's marks.
	dropped := a.change.DroppedKinds.Has(ref.GroupKind) && object.Owner.In(a.change.Owners) && len(object.OwnerReferences) == 0 && !object.Kept
	return dropped || a.change.ByName.Has(ref)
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
func isDerived(object model.Object) bool {
	owners := object.OwnerReferences
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
		return !subjectKinds.Has(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	})
}

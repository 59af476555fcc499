package impact

import (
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
	// Survivor is a workload that stays, and that may control the object in place of the one that goes.
	Survivor model.ObjectRef
	// ByName means that the remover deletes it, and InNamespace that it is erased with its Namespace.
	ByName, InNamespace bool
	// Own means that it is the remover's own: this removal deletes it by name, or it is bookkeeping.
	Own bool
	// Derived means that a controller makes it again from its owners, as a scanner does with a report.
	Derived bool
	// Foreign means that its Owner is not being removed, and would make it again.
	Foreign bool
}

// Evaluate returns all that would happen to an object of the CRD, whether or not it counts.
func (a AffectedCRD) Evaluate(object model.Object) Effect {
	ref := model.ObjectRef{GroupKind: a.CRD.GroupKind(), Namespace: object.Namespace, Name: object.Name}
	effect := Effect{
		Object:  object,
		Derived: isDerived(object),
		Foreign: object.Marks.Main().Exists() && !object.Marks.NameAny(a.change.Owners),
	}
	if !a.inherited.Has(object.Namespace, object.Name) {
		effect.Controlled, effect.Survivor = a.custody.of(object)
	}
	byName := a.someByName && a.change.DeletesByName(ref, object.Marks)
	effect.ByName = byName && !a.CRD.BuiltIn
	effect.InNamespace = (a.losesConversion || a.belongs) && a.change.Namespaces.Has(object.Namespace)
	effect.Own = byName && !effect.Foreign || a.isOwnAnyway(ref, object.Marks)

	if goesFirst := byName && a.change.First.Has(ref) || a.isCleanedUp(object); !goesFirst {
		effect.Harm = a.stranding(effect)
	}
	if a.Goes || effect.ByName || effect.InNamespace {
		effect.Harm |= model.Erased
	}
	return effect
}

// isOwnAnyway reports whether an object is the remover's own although this step of the removal does not delete it by name.
func (a AffectedCRD) isOwnAnyway(ref model.ObjectRef, marks model.Marks) bool {
	return a.config.IsBookkeeping(a.CRD.Name, ref.Name) ||
		slices.ContainsFunc(a.change.EarlierDrops, func(drop model.Drop) bool { return drop.Deletes(ref, marks) })
}

// stranding is the harm to an object that is still there when its operator has gone.
func (a AffectedCRD) stranding(effect Effect) model.Harm {
	var harm model.Harm
	if a.losesConversion {
		harm |= model.Unreadable
	}
	if effect.Controlled && len(effect.Finalizers) > 0 {
		harm |= model.Undeletable
	}
	if effect.Controlled && a.protected {
		harm |= model.Unmanaged
	}
	return harm
}

// isCleanedUp reports whether a finalizer of the object's owner holds the removal back for it.
func (a AffectedCRD) isCleanedUp(object model.Object) bool {
	return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return a.change.Finalized.Has(owner.UID) })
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
		return !subjectKinds.Has(model.KindOf(owner))
	})
}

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
	// Collected means that it is erased with an owner, and Anyway that it would be erased even if every CRD stayed.
	Collected, Anyway bool
	// LosesOperator means that its controller, its conversion or the operator of its API group goes.
	LosesOperator bool
	// Own means that it is the remover's own: this removal deletes it by name, it is Bookkeeping, or it is erased and
	// its controller references lead to such an object.
	Own, Bookkeeping bool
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
	collection, isCollected := a.change.Collected[object.UID]
	effect.Collected = isCollected
	effect.Anyway = collection.Anyway || effect.ByName || effect.InNamespace
	effect.LosesOperator = a.losesOperator(effect)
	effect.Bookkeeping = a.config.IsBookkeeping(a.CRD.Name, ref.Name)
	effect.Own = byName && !effect.Foreign || collection.Own || effect.Bookkeeping || a.wasDroppedEarlier(ref, object.Marks)
	effect.Harm = a.harm(effect, byName && a.change.First.Has(ref))
	return effect
}

// harm is what happens to an object. One that goes first is deleted while its operator is still whole.
func (a AffectedCRD) harm(effect Effect, goesFirst bool) model.Harm {
	var harm model.Harm
	if !goesFirst && !a.isCleanedUp(effect.Object) {
		harm = a.stranding(effect)
	}
	if a.Goes || effect.Anyway || effect.Collected {
		harm |= model.Erased
	}
	return harm
}

// losesOperator holds for every object of a CRD that the remover deletes, also if lifeguard keeps the CRD. It also holds
// where another workload takes over, if a hook runs that may delete the objects.
func (a AffectedCRD) losesOperator(effect Effect) bool {
	hookRuns := a.change.PreDeleteHookRuns || a.change.PostDeleteHookRuns
	isLeft := effect.Controlled || a.unattended.Has(effect.Namespace, effect.Name) || hookRuns && a.controlled.Has(effect.Namespace, effect.Name)
	return !a.CRD.BuiltIn && (isLeft || a.losesConversion || a.change.CRDs.Has(a.CRD.Name))
}

// wasDroppedEarlier reports whether an earlier step of the same removal deletes an object by name.
func (a AffectedCRD) wasDroppedEarlier(ref model.ObjectRef, marks model.Marks) bool {
	return slices.ContainsFunc(a.change.EarlierDrops, func(drop model.Drop) bool { return drop.Deletes(ref, marks) })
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

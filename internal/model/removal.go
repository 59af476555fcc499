package model

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Removal is a Change, with the terms on which it is judged and the words for its refusal.
type Removal struct {
	Change
	// Action completes "refused to", as in "uninstall release shop/database".
	Action string
	// Subject is the object that is deleted or, for a release, one whose marks say what manages it.
	Subject  Node
	Override Override
	// Accepted are the harms that do not count although no override says so.
	Accepted Harm
	// CountsAll means that own and derived objects count like any other.
	CountsAll bool
	// Advisory means that no harm refuses it, and the remover is only warned.
	Advisory bool

	// SkipsPrecaution means that objects which only lose their operator are not saved, since an earlier verdict on the
	// same removal has saved them.
	SkipsPrecaution bool

	// Target names it to the plugin.
	Target Target
	// SparesCRDs means that the remover takes a 404 for done, so that lifeguard can keep the CRDs that it
	// deletes by name.
	SparesCRDs bool
	// SkipHooks completes "To keep them,", if there is a way to go on without hooks.
	SkipHooks string
	// KeepCRDs is the annotation by which the remover would leave a CRD, if it has one.
	KeepCRDs string
	// Advice is the remover's own ways to keep the operator, or the objects.
	Advice []text.Advice
	// Successors have taken over parts of the Change. The dependents are theirs, and no advice deletes them.
	Successors []Owner
	// Unprotectable names what the remover deletes even when it is refused, and how to bring it back.
	Unprotectable []text.Advice
}

// SetWatchedOverride gives the override a value. One on an object that stays accepts no erasure, since the annotation
// would stay too.
func (r *Removal) SetWatchedOverride(value string) {
	if AcceptedBy(value) != 0 && !r.Has(r.Override.Holder) {
		value = OverrideStrand
	}
	r.Override.Value = value
}

// Target is an argument of the plugin's commands. It may be empty.
type Target struct{ Argument, Namespace string }

// Target names the object to the plugin.
func (r ObjectRef) Target() Target { return Target{Argument: r.Argument(), Namespace: r.Namespace} }

// Command is one of the plugin's, on the target.
func (t Target) Command(name string) string {
	return text.In(t.Namespace, "kubectl", "lifeguard", name, t.Argument)
}

// Override is the allow-delete annotation of a removal, and the object on which it goes.
type Override struct {
	Value string
	// Holder is that object. It has no name if only the CRDs can take an override.
	Holder ObjectRef
	UID    types.UID
	// Watched means that the Value comes from the cluster's shape, and not from the request.
	Watched bool
	// OnCRDs means that advice puts it on a CRD that goes, which accepts less than on the Holder.
	OnCRDs bool
}

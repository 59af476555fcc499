package model

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Change is what a request makes go. Whatever it does not list stays. Each way to remove an operator
// becomes one, and nothing after that knows which way it was.
type Change struct {
	// Owners are those that are being removed, whole or in part. There may be none.
	Owners []Owner

	// These were seen on live objects.
	CRDs       sets.Set[string]
	Namespaces sets.Set[string]
	Services   sets.Set[types.NamespacedName]
	Workloads  []Workload

	// ByName is all that the remover deletes by name. An object without a namespace is listed under
	// DefaultNamespace, since a manifest does not say which kinds are cluster-scoped.
	ByName           sets.Set[ObjectRef]
	DefaultNamespace string
	// DroppedKinds are those of which the remover deletes every object that names one of the Owners.
	DroppedKinds sets.Set[schema.GroupKind]

	// Shipped are the CRDs that came with the Owners, and MayShipMore says that there may be others.
	Shipped     sets.Set[string]
	MayShipMore bool
	// PreDeleteHookRuns means that a hook is about to run code, which may clean up the remover's own objects.
	PreDeleteHookRuns bool
}

// NewChange returns a change in which nothing goes yet.
func NewChange(owners ...Owner) Change {
	return Change{
		Owners:     Distinct(owners),
		CRDs:       sets.New[string](),
		Namespaces: sets.New[string](),
		Services:   sets.New[types.NamespacedName](),
	}
}

// Add makes a part go.
func (c *Change) Add(part Part) {
	switch part.GroupKind {
	case CRDKind:
		c.CRDs.Insert(part.Name)
	case NamespaceKind:
		c.Namespaces.Insert(part.Name)
	case ServiceKind:
		c.Services.Insert(part.NamespacedName())
	default:
		c.Workloads = append(c.Workloads, *part.Workload)
	}
}

// Removal is a Change, with the terms on which it is judged and the words for its refusal.
type Removal struct {
	Change
	// Action completes "refused to", as in "uninstall release shop/database".
	Action   string
	Override Override
	// Accepted are the harms that do not count although no override says so.
	Accepted Harm

	// Advice is the way on, after the commands that delete the dependents.
	Advice []text.Advice
	// Successors have taken over parts of the Change. The dependents are theirs, and no advice deletes them.
	Successors []Owner
	// Unprotectable names what the remover deletes even when it is refused, and how to bring it back.
	Unprotectable []text.Advice
}

// Override is the allow-delete annotation of a removal, and the object on which it goes.
type Override struct {
	Value string
	// Object is "kind/name", as kubectl takes it. Namespace is empty for a cluster-scoped one.
	Object, Namespace string
}

package model

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Change is what a request makes go. Whatever it does not list stays. Each way to remove an operator
// becomes one, and nothing after that knows which way it was.
type Change struct {
	// Owners are those that are being removed, whole or in part. There may be none.
	Owners []Owner

	// Nodes are all that goes, as seen live. The next four have them by kind.
	Nodes      map[ObjectRef]Node
	CRDs       sets.Set[string]
	Namespaces sets.Set[string]
	Services   sets.Set[types.NamespacedName]
	Workloads  []Workload
	// OperandOf has, for a workload that goes with its owners, the kinds of those. They were made for
	// their own operator to look after, not for this workload.
	OperandOf map[ObjectRef]sets.Set[schema.GroupKind]

	// ByName and Drops say what the remover deletes by name. ByName comes from Listed.
	ByName sets.Set[ObjectRef]
	Drops  []Drop
	// EarlierDrops are those of the allowed removal of which this change is one step. Their objects are the remover's own.
	EarlierDrops []Drop
	// First are the objects that it deletes, and waits for, while their operator is still whole.
	First sets.Set[ObjectRef]
	// Finalized are the owners that go only after a controller has cleaned up what they own.
	Finalized sets.Set[types.UID]

	// Collected are the custom resources that go with an owner, and CollectedKinds their kinds. The search fills them in.
	Collected      map[types.UID]Collection
	CollectedKinds sets.Set[schema.GroupKind]

	// Heirs are workloads that run afterwards, and take over as far as their rights reach.
	Heirs []Workload
	// Grounds are the live objects because of which less comes to harm: an heir, an owner that stays beside one that
	// goes, a workload that stays behind a Service.
	Grounds []Node
	// RBAC is all that there is afterwards, or nil if it is left as it is. Regranted are the workloads
	// that stay, and may lose rights by that.
	RBAC      *RBAC
	Regranted []Workload
	// Reconverted are the CRDs that get another conversion Service, or need none any more.
	Reconverted sets.Set[string]

	// Shipped are the CRDs that came with the Owners, and MayShipMore says that there may be others.
	Shipped     sets.Set[string]
	MayShipMore bool
	// PreDeleteHookRuns means that a hook is about to run code, which may clean up the remover's own objects.
	PreDeleteHookRuns bool
	// HookUnknown means that one may be, and that a later verdict will know.
	HookUnknown bool
	// PostDeleteHookRuns means that a hook runs code once the operator is gone.
	PostDeleteHookRuns bool
}

// Collection is how a custom resource goes with an owner.
type Collection struct {
	// Anyway means that it would go even if every CRD stayed.
	Anyway bool
	// Own means that its controller references lead to one of the remover's own objects.
	Own bool
}

// NewChange returns a change in which nothing goes yet.
func NewChange(owners ...Owner) Change {
	return Change{
		Owners:         Distinct(owners),
		Nodes:          map[ObjectRef]Node{},
		CRDs:           sets.New[string](),
		Namespaces:     sets.New[string](),
		Services:       sets.New[types.NamespacedName](),
		OperandOf:      map[ObjectRef]sets.Set[schema.GroupKind]{},
		First:          sets.New[ObjectRef](),
		Finalized:      sets.New[types.UID](),
		Collected:      map[types.UID]Collection{},
		CollectedKinds: sets.New[schema.GroupKind](),
		Reconverted:    sets.New[string](),
		Shipped:        sets.New[string](),
	}
}

// Add makes a node go.
func (c *Change) Add(node Node) {
	if c.Has(node.ObjectRef) {
		return
	}
	c.Nodes[node.ObjectRef] = node
	switch {
	case node.GroupKind == CRDKind:
		c.CRDs.Insert(node.Name)
	case node.GroupKind == NamespaceKind:
		c.Namespaces.Insert(node.Name)
	case node.GroupKind == ServiceKind:
		c.Services.Insert(node.NamespacedName())
	case node.Workload != nil:
		c.Workloads = append(c.Workloads, *node.Workload)
	}
}

// Has reports whether an object is among the Nodes.
func (c *Change) Has(ref ObjectRef) bool {
	_, found := c.Nodes[ref]
	return found
}

// Sorted returns the Nodes in a fixed order.
func (c *Change) Sorted() []Node {
	return slices.SortedFunc(maps.Values(c.Nodes), func(a, b Node) int { return CompareRefs(a.ObjectRef, b.ObjectRef) })
}

// DeletesByName reports whether the remover itself deletes an object.
func (c *Change) DeletesByName(ref ObjectRef, marks Marks) bool {
	return c.ByName.Has(ref) || slices.ContainsFunc(c.Drops, func(drop Drop) bool { return drop.Deletes(ref, marks) })
}

// DeletesAnyCRDByName reports whether some CRD goes other than with its owner.
func (c *Change) DeletesAnyCRDByName() bool {
	return slices.ContainsFunc(c.Sorted(), func(node Node) bool { return node.GroupKind == CRDKind && c.DeletesByName(node.ObjectRef, node.Marks) })
}

// DroppingOwners are those that delete objects by their marks.
func (c *Change) DroppingOwners() []Owner {
	var owners []Owner
	for _, drop := range c.Drops {
		owners = append(owners, drop.Owners...)
	}
	return Distinct(owners)
}

package impact

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Cascade adds to a Change all that goes along with what it deletes: what is in its Namespaces, what
// loses its last owner, and what its installers would remove.
type Cascade struct {
	lineage *Lineage
	change  *model.Change
	// installers are those that go and have been read, and drops are what they delete.
	installers map[model.ObjectRef]model.Installer
	drops      []drop
	// orphaning are the owners that go without what they own.
	orphaning sets.Set[model.ObjectRef]
	// waves has, for each node, the steps by which Applications come to delete it.
	waves map[model.ObjectRef][]wave
	// viaHelm are the nodes that a HelmRelease removes.
	viaHelm sets.Set[model.ObjectRef]
	// sparesCRDs means that the CRDs which the remover deletes by name stay, and their objects with them.
	sparesCRDs bool
}

type drop struct {
	model.Drop
	by model.Installer
}

// Cascade starts from the Nodes that a change has. Call Spread and Read in turn, until Spread asks for
// nothing more.
func (l *Lineage) Cascade(change *model.Change) *Cascade {
	return &Cascade{
		lineage:    l,
		change:     change,
		installers: map[model.ObjectRef]model.Installer{},
		orphaning:  sets.New[model.ObjectRef](),
		waves:      map[model.ObjectRef][]wave{},
		viaHelm:    sets.New[model.ObjectRef](),
	}
}

// Orphan says that an owner is deleted without what it owns.
func (c *Cascade) Orphan(ref model.ObjectRef) { c.orphaning.Insert(ref) }

// SpareCRDs says whether the CRDs that the remover deletes by name stay.
func (c *Cascade) SpareCRDs(spared bool) { c.sparesCRDs = spared }

// CleansUpItself reports whether a controller may delete what an owner has, whatever the garbage collector is told.
// Crossplane's finalizer deletes the objects of a definition, and OLM takes its rights from an operator whose
// ClusterServiceVersion is gone.
func CleansUpItself(owner model.Node) bool {
	return !model.IsInstaller(owner.GroupKind) && (len(owner.Finalizers) > 0 || owner.GroupKind == model.ClusterServiceVersionKind)
}

// Detach says how to delete an owner, and keep what would go along, if there is a way.
func (c *Cascade) Detach(owner model.Node) []text.Advice {
	if advice := c.installers[owner.ObjectRef].Detach; advice.Text != "" {
		return []text.Advice{advice}
	}
	if CleansUpItself(owner) {
		return nil
	}
	command := text.In(owner.Namespace, "kubectl", "delete", owner.Argument(), "--cascade=orphan")
	return []text.Advice{{Text: "To delete only this object, unsaved, and keep what it owns", Command: command}}
}

// Read gives an installer that Spread asked for.
func (c *Cascade) Read(installer model.Installer) {
	c.installers[installer.ObjectRef] = installer
	if installer.Orphans {
		c.Orphan(installer.ObjectRef)
	}
	if installer.Cascades {
		c.change.PreDeleteHookRuns = c.change.PreDeleteHookRuns || installer.RunsPreDeleteHook
		c.Drop(installer, installer.Deletion())
	}
}

// Drop has an installer delete objects by their marks.
func (c *Cascade) Drop(by model.Installer, dropped model.Drop) {
	for _, each := range c.lineage.underEachName(by, dropped) {
		c.drops = append(c.drops, drop{Drop: each, by: by})
		c.change.Drops = append(c.change.Drops, each)
		c.change.Owners = append(c.change.Owners, each.Owners...)
	}
	for ref := range by.Inventory {
		if ref.GroupKind == model.CRDKind {
			c.change.Shipped.Insert(ref.Name)
		}
	}
}

// underEachName adds to an Application's drop one for the marks that leave its namespace out.
func (l *Lineage) underEachName(by model.Installer, qualified model.Drop) []model.Drop {
	if by.GroupKind != model.ApplicationKind {
		return []model.Drop{qualified}
	}
	bare := qualified
	bare.Owners = []model.Owner{model.NewOwner(model.ApplicationOwner, "", by.Name)}
	bare.Only = qualified.Only.Clone()
	maps.DeleteFunc(bare.Only, func(ref model.ObjectRef, _ sets.Empty) bool { return !l.deploys(by.Namespace, ref) })
	return []model.Drop{qualified, bare}
}

// Spread adds all that is known to go, and returns the installers among it that are still to be read.
func (c *Cascade) Spread() (unread []model.Node) {
	g := graph.New()
	nodes := map[types.UID]model.Node{}
	holding := sets.New[types.UID]()
	var deleted []types.UID
	// An installer above no operator may still delete dependents, which makes them the remover's own.
	for _, node := range slices.Concat(c.change.Sorted(), c.lineage.traced, c.lineage.allInstallers) {
		vertex, isPruned := c.vertexOf(node)
		if !g.Add(vertex) {
			continue
		}
		nodes[node.UID] = node
		if isPruned || c.change.Nodes[node.ObjectRef].UID == node.UID {
			deleted = append(deleted, node.UID)
		}
		if c.holdsBack(node) {
			holding.Insert(node.UID)
		}
	}
	for _, uid := range deleted {
		c.add(nodes[uid])
	}
	for _, object := range g.Along(deleted, holding) {
		c.add(nodes[object.UID])
	}

	unread = slices.DeleteFunc(c.change.Sorted(), func(node model.Node) bool { return !c.isUnread(node.ObjectRef) })
	if len(unread) == 0 {
		c.conclude()
	}
	return unread
}

// unbelieved stands for an owner that cannot be looked up, or that only a tenant's reference names. It never goes.
const unbelieved types.UID = "unbelieved"

// vertexOf gives a node the edges that are believed, and reports whether an installer that stays deletes it.
func (c *Cascade) vertexOf(node model.Node) (vertex graph.Object, isPruned bool) {
	vertex = graph.Object{ObjectRef: node.ObjectRef, UID: node.UID, Deleting: node.Deleting}
	for _, reference := range node.OwnerReferences {
		switch owner, state := c.lineage.owner(node, reference); {
		case state == model.Present && c.isBelieved(owner, node):
			vertex.Owners = append(vertex.Owners, owner.UID)
		case state != model.Absent && !owner.Deleting:
			vertex.Owners = append(vertex.Owners, unbelieved)
		}
	}
	if node.GroupKind == model.CRDKind && (!c.sparesCRDs || !c.change.ByName.Has(node.ObjectRef)) {
		// What an erased installer removes is judged at each of those deletions, and inherits no override.
		if kind := c.lineage.defined[node.Name]; !model.IsInstaller(kind) {
			vertex.Defines = kind
		}
	}
	d, isDropped := c.dropOf(node)
	if isDropped && !d.Pruning {
		vertex.Installer = d.by.UID
	}
	return vertex, isDropped && d.Pruning
}

// add makes a node go, and notes how.
func (c *Cascade) add(node model.Node) {
	if c.change.Has(node.ObjectRef) {
		return
	}
	if d, isDropped := c.dropOf(node); isDropped {
		c.waves[node.ObjectRef] = c.wavesOf(d.by, node.ObjectRef)
		if d.by.GroupKind == model.HelmReleaseKind {
			c.viaHelm.Insert(node.ObjectRef)
		}
	} else {
		c.noteOwners(node)
	}
	c.change.Add(node)
}

func (c *Cascade) isUnread(ref model.ObjectRef) bool {
	_, read := c.installers[ref]
	return model.IsInstaller(ref.GroupKind) && !read
}

// holdsBack reports whether an owner goes without what it owns, or whether that is not known yet.
func (c *Cascade) holdsBack(owner model.Node) bool {
	return c.orphaning.Has(owner.ObjectRef) || c.isUnread(owner.ObjectRef)
}

// dropOf returns the drop by which an installer deletes a node, if one does.
func (c *Cascade) dropOf(node model.Node) (_ drop, isDropped bool) {
	for _, d := range c.drops {
		if d.Deletes(node.ObjectRef, node.Marks) && c.lineage.Confirms(d.by, node) {
			return d, true
		}
	}
	return drop{}, false
}

// Confirms reports whether a node's mark is more than a tenant's word. Argo CD lists whatever names it,
// as extraneous.
func (l *Lineage) Confirms(installer model.Installer, node model.Node) bool {
	entry, listed := installer.Inventory[node.ObjectRef]
	return l.reach[node.ObjectRef] == Wide || node.Namespace == "" || node.Namespace == installer.Target || listed && !entry.Extraneous
}

func (c *Cascade) isBelieved(owner, node model.Node) bool {
	return c.lineage.reach[node.ObjectRef] == Wide || owner.Namespace == node.Namespace
}

// ownersOf returns the owners that take a node along, and those that keep it.
func (c *Cascade) ownersOf(node model.Node) (going, staying []model.Node) {
	for _, reference := range node.OwnerReferences {
		owner, state := c.lineage.owner(node, reference)
		goes := state == model.Present && c.change.Nodes[owner.ObjectRef].UID == owner.UID
		switch {
		case goes && c.isBelieved(owner, node) && !c.holdsBack(owner):
			going = append(going, owner)
		case state != model.Absent && !owner.Deleting:
			staying = append(staying, owner)
		}
	}
	return going, staying
}

// noteOwners notes what a node inherits from its owners, if it loses them all.
func (c *Cascade) noteOwners(node model.Node) {
	going, staying := c.ownersOf(node)
	if len(staying) > 0 {
		return
	}
	for _, owner := range going {
		kinds := c.change.OperandOf[node.ObjectRef].Union(c.change.OperandOf[owner.ObjectRef])
		c.change.OperandOf[node.ObjectRef] = kinds.Insert(owner.GroupKind)
		c.waves[node.ObjectRef] = c.waves[owner.ObjectRef]
		if node.GroupKind == model.CRDKind {
			c.change.Shipped.Insert(node.Name)
		}
	}
}

// conclude adds what follows from the whole of what goes.
func (c *Cascade) conclude() {
	change := c.change
	for _, node := range change.Nodes {
		if len(node.Finalizers) > 0 && !model.IsInstaller(node.GroupKind) {
			change.Finalized.Insert(node.UID)
		}
	}
	for _, workload := range change.Workloads {
		// In a Namespace that goes, a workload may have been added before its owner was.
		if change.Namespaces.Has(workload.Namespace) {
			c.noteOwners(workload.Node())
		}
	}
	// Helm's own verdict comes later, and knows the chart's hooks. It can stop all but a Namespace.
	onlyViaHelm := !slices.ContainsFunc(change.Workloads, func(w model.Workload) bool { return !c.viaHelm.Has(w.Ref()) })
	if len(c.viaHelm) > 0 && onlyViaHelm && len(change.Namespaces) == 0 {
		change.HookUnknown = true
	}
	c.findFirst()
	c.findKeepers()
}

// findKeepers notes the owners because of which a node stays. One of a kind that is never read cannot be confirmed.
func (c *Cascade) findKeepers() {
	for _, node := range c.lineage.traced {
		if c.change.Has(node.ObjectRef) {
			continue
		}
		going, staying := c.ownersOf(node)
		if len(going) > 0 && len(staying) > 0 && !c.change.Has(staying[0].ObjectRef) && c.lineage.isRead(staying[0].ObjectRef) {
			c.change.Grounds = append(c.change.Grounds, staying[0])
		}
	}
}

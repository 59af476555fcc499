package impact

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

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
	// keepers has an owner that stays for each node that loses another.
	keepers map[model.ObjectRef]model.Node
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
		keepers:    map[model.ObjectRef]model.Node{},
	}
}

// Orphan says that an owner is deleted without what it owns.
func (c *Cascade) Orphan(ref model.ObjectRef) { c.orphaning.Insert(ref) }

// Detach says how to delete an owner, and keep what would go along.
func (c *Cascade) Detach(ref model.ObjectRef) text.Advice {
	if advice := c.installers[ref].Detach; advice.Text != "" {
		return advice
	}
	command := text.In(ref.Namespace, "kubectl", "delete", ref.Argument(), "--cascade=orphan")
	return text.Advice{Text: "To delete only this object, and keep what it owns", Command: command}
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
	// An installer above no operator may still delete dependents, which makes them the remover's own.
	nodes := slices.Concat(c.lineage.traced, c.lineage.allInstallers)
	for before := -1; before < len(c.change.Nodes); {
		before = len(c.change.Nodes)
		for _, node := range nodes {
			if !c.change.Has(node.ObjectRef) && (c.deleteByMark(node) || c.collect(node) || c.change.Namespaces.Has(node.Namespace)) {
				c.change.Add(node)
			}
		}
	}
	unread = slices.DeleteFunc(c.change.Sorted(), func(node model.Node) bool { return !c.isUnread(node.ObjectRef) })
	if len(unread) == 0 {
		c.conclude()
	}
	return unread
}

func (c *Cascade) isUnread(ref model.ObjectRef) bool {
	_, read := c.installers[ref]
	return model.IsInstaller(ref.GroupKind) && !read
}

// deleteByMark reports whether an installer deletes a node, and notes how.
func (c *Cascade) deleteByMark(node model.Node) bool {
	for _, d := range c.drops {
		if !d.Deletes(node.ObjectRef, node.Marks) || !c.lineage.Confirms(d.by, node) {
			continue
		}
		c.waves[node.ObjectRef] = c.wavesOf(d.by, node.ObjectRef)
		if d.by.GroupKind == model.HelmReleaseKind {
			c.viaHelm.Insert(node.ObjectRef)
		}
		return true
	}
	return false
}

// Confirms reports whether a node's mark is more than a tenant's word. Argo CD lists whatever names it,
// as extraneous.
func (l *Lineage) Confirms(installer model.Installer, node model.Node) bool {
	entry, listed := installer.Inventory[node.ObjectRef]
	return l.reach[node.ObjectRef] == Wide || node.Namespace == "" || node.Namespace == installer.Target || listed && !entry.Extraneous
}

// collect reports whether a node loses its last owner, and notes how.
func (c *Cascade) collect(node model.Node) bool {
	var going, staying []model.Node
	for _, reference := range node.OwnerReferences {
		owner, state := c.lineage.owner(node, reference)
		switch {
		case state == model.Present && c.takesAlong(owner, node):
			going = append(going, owner)
		case state != model.Absent && !owner.Deleting:
			staying = append(staying, owner)
		}
	}
	if len(staying) > 0 {
		if len(going) > 0 {
			c.keepers[node.ObjectRef] = staying[0]
		}
		return false
	}
	for _, owner := range going {
		kinds := c.change.OperandOf[node.ObjectRef].Union(c.change.OperandOf[owner.ObjectRef])
		c.change.OperandOf[node.ObjectRef] = kinds.Insert(owner.GroupKind)
		c.waves[node.ObjectRef] = c.waves[owner.ObjectRef]
		if node.GroupKind == model.CRDKind {
			c.change.Shipped.Insert(node.Name)
		}
	}
	return len(going) > 0
}

func (c *Cascade) takesAlong(owner, node model.Node) bool {
	going, goes := c.change.Nodes[owner.ObjectRef]
	believed := c.lineage.reach[node.ObjectRef] == Wide || owner.Namespace == node.Namespace
	return goes && going.UID == owner.UID && believed && !c.orphaning.Has(owner.ObjectRef) && !c.isUnread(owner.ObjectRef)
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
			c.collect(workload.Node())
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
	for kept, keeper := range c.keepers {
		if !c.change.Has(kept) && !c.change.Has(keeper.ObjectRef) && c.lineage.isRead(keeper.ObjectRef) {
			c.change.Grounds = append(c.change.Grounds, keeper)
		}
	}
}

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

package model

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Installer is a live Application, ApplicationSet, Kustomization or HelmRelease, read whole.
type Installer struct {
	Node
	APIVersion string
	// Owners are the names by which marks know it.
	Owners []Owner
	// Inventory is what it has installed in this cluster. It is nil for a HelmRelease, whose release
	// record has that.
	Inventory map[ObjectRef]Installed
	// Release is the one that a HelmRelease has installed, if any.
	Release Owner
	// Target is the namespace into which it installs by default.
	Target string

	// Cascades means that its deletion removes what it has installed.
	Cascades bool
	// OnDelete and OnPrune are for the objects that state no policy.
	OnDelete, OnPrune Policy
	// Orphans means that it detaches the objects that it owns before it goes.
	Orphans bool
	// RunsPreDeleteHook means that its deletion begins with a hook.
	RunsPreDeleteHook bool
	// Detach says how to delete it and keep what it has installed.
	Detach text.Advice

	Sync Sync
	// Prunes means that an Application's sync deletes what its source lacks.
	Prunes bool
	// Replaces means that a sync may delete any object in order to create it again.
	Replaces bool
	// Refused means that its status shows a prune that lifeguard has refused, and that it still has to do.
	Refused bool
}

// Installed is an entry of an inventory.
type Installed struct {
	// Wave orders an Application's deletes: the highest goes first, and is awaited.
	Wave int64
	// Extraneous means that the source does not have the object, and Pruned that this sync deletes it.
	Extraneous, Pruned bool
}

// Sync says whether an Installer is at work, and how much its inventory then tells.
type Sync int

// The states of a sync.
const (
	Idle Sync = iota
	// Announced means that the inventory says what this sync prunes.
	Announced
	// Announcing means that it may say so in a moment.
	Announcing
	// Unannounced means that the inventory is from before this sync, and stays so.
	Unannounced
)

// Lists reports whether the installer may have installed an object.
func (i Installer) Lists(ref ObjectRef) bool {
	_, listed := i.Inventory[ref]
	return listed || i.Inventory == nil
}

// SeePrune notes a request that only a prune of a part would send. The inventory may be out of date: a sync compares
// by itself, and the saved comparison may have failed or be of another revision.
func (i *Installer) SeePrune(part ObjectRef) {
	entry := i.Inventory[part]
	if !i.Prunes || i.Deleting || entry.Pruned {
		return
	}
	i.Sync = Announcing
	i.Inventory[part] = Installed{Wave: entry.Wave, Extraneous: true, Pruned: true}
}

// MayDeleteWorkload reports whether the installer may be deleting a part together with some workload.
func (i Installer) MayDeleteWorkload(part ObjectRef) bool {
	switch {
	case !i.Lists(part):
		return false
	case i.Deleting:
		return part.IsWorkload()
	case i.Sync != Announced:
		return i.Sync != Idle && part.IsWorkload()
	}
	for ref, entry := range i.Inventory {
		if entry.Pruned && ref.IsWorkload() {
			return i.Inventory[part].Pruned
		}
	}
	return false
}

// Drop is an Owner's deletion of objects that carry its mark.
type Drop struct {
	// Owners are the names by which marks know it.
	Owners []Owner
	// Pruning means that the Owner itself stays.
	Pruning bool
	// Default is for the objects that state no policy.
	Default Policy
	// Only limits the drop unless it is nil, and Except is what stays.
	Only, Except sets.Set[ObjectRef]
}

// Deletion is what the installer's own deletion drops, if it cascades.
func (i Installer) Deletion() Drop {
	drop := Drop{Owners: i.Owners, Default: i.OnDelete}
	if i.Inventory != nil {
		drop.Only = sets.KeySet(i.Inventory)
	}
	return drop
}

// Prune is what the installer's sync has announced to drop.
func (i Installer) Prune() Drop {
	drop := Drop{Owners: i.Owners, Pruning: true, Default: i.OnPrune, Only: sets.New[ObjectRef]()}
	for ref, entry := range i.Inventory {
		if entry.Pruned {
			drop.Only.Insert(ref)
		}
	}
	return drop
}

// Deletes reports whether the drop deletes an object.
func (d Drop) Deletes(ref ObjectRef, marks Marks) bool {
	if d.Only != nil && !d.Only.Has(ref) || d.Except.Has(ref) {
		return false
	}
	i := slices.IndexFunc(marks, func(mark Mark) bool { return mark.Owner.In(d.Owners) })
	if i < 0 {
		return false
	}
	policy := marks[i].OnDelete
	if d.Pruning {
		policy = marks[i].OnPrune
	}
	return cmp.Or(policy, d.Default) != Keep
}

package graph

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Along returns what Kubernetes and the installers delete because some objects are deleted, each after its cause. Owners
// that are orphaning go without what they own.
func (g *Graph) Along(deleted []types.UID, orphaning sets.Set[types.UID]) []*Object {
	return g.down(deleted, func(uid types.UID, going sets.Set[types.UID]) []*Object {
		keepsAlive := func(owner types.UID) bool {
			isDeleting := g.Has(owner) && g.byUID[owner].Deleting
			return orphaning.Has(owner) || !going.Has(owner) && !isDeleting
		}
		collected := slices.DeleteFunc(slices.Clone(g.owned[uid]), func(owned *Object) bool { return slices.ContainsFunc(owned.Owners, keepsAlive) })
		return append(collected, g.taken(uid)...)
	})
}

// Below is Along, with the objects that lose only some of their owners, and all below those.
func (g *Graph) Below(deleted []types.UID) []*Object {
	return g.down(deleted, func(uid types.UID, _ sets.Set[types.UID]) []*Object { return slices.Concat(g.owned[uid], g.taken(uid)) })
}

// Controlled returns the objects whose controller references lead to one of some owners.
func (g *Graph) Controlled(owners []types.UID) []*Object {
	return g.down(owners, func(uid types.UID, _ sets.Set[types.UID]) []*Object {
		return slices.DeleteFunc(slices.Clone(g.owned[uid]), func(owned *Object) bool { return owned.Controller != uid })
	})
}

// down walks breadth first, and returns each object that it reaches once. It never returns a root.
func (g *Graph) down(roots []types.UID, next func(uid types.UID, reached sets.Set[types.UID]) []*Object) []*Object {
	var found []*Object
	reached := sets.New(roots...)
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		for _, object := range next(queue[0], reached) {
			if !reached.Has(object.UID) {
				reached.Insert(object.UID)
				found = append(found, object)
				queue = append(queue, object.UID)
			}
		}
	}
	return found
}

// Above is the reverse of Below. It returns all that has one of some objects below it, each with one such object.
func (g *Graph) Above(objects []*Object) map[types.UID]*Object {
	above := map[types.UID]*Object{}
	for _, start := range objects {
		for queue := g.parents(start); len(queue) > 0; queue = queue[1:] {
			if uid := queue[0]; above[uid] == nil {
				above[uid] = start
				if g.Has(uid) {
					queue = append(queue, g.parents(g.byUID[uid])...)
				}
			}
		}
	}
	return above
}

// Waves orders all objects for their creation: each comes in a later wave than its owners, its Namespace and its CRD. The
// last wave has the objects that are in a circle, or below one.
func (g *Graph) Waves() [][]*Object {
	awaited := make(map[types.UID]int, len(g.objects))
	position := make(map[types.UID]int, len(g.objects))
	waiting := map[types.UID][]*Object{}
	var wave []*Object
	for i, object := range g.objects {
		position[object.UID] = i
		for _, parent := range g.parents(object) {
			if g.Has(parent) {
				awaited[object.UID]++
				waiting[parent] = append(waiting[parent], object)
			}
		}
		if awaited[object.UID] == 0 {
			wave = append(wave, object)
		}
	}
	var waves [][]*Object
	for len(wave) > 0 {
		waves = append(waves, wave)
		var next []*Object
		for _, created := range wave {
			for _, object := range waiting[created.UID] {
				awaited[object.UID]--
				if awaited[object.UID] == 0 {
					next = append(next, object)
				}
			}
		}
		wave = slices.SortedFunc(slices.Values(next), func(a, b *Object) int { return position[a.UID] - position[b.UID] })
	}
	if rest := slices.DeleteFunc(slices.Clone(g.objects), func(object *Object) bool { return awaited[object.UID] == 0 }); len(rest) > 0 {
		waves = append(waves, rest)
	}
	return waves
}

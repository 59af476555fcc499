package impact

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// wave is one Application's step on the way to deleting an object. Argo CD deletes the highest wave
// first, and waits until it is gone.
type wave struct {
	application model.ObjectRef
	number      int64
}

// wavesOf returns the steps to an object that an installer deletes.
func (c *Cascade) wavesOf(installer model.Installer, ref model.ObjectRef) []wave {
	above := slices.Clone(c.waves[installer.ObjectRef])
	if installer.GroupKind != model.ApplicationKind {
		return above
	}
	return append(above, wave{application: installer.ObjectRef, number: installer.Inventory[ref].Wave})
}

// findFirst notes the objects that Argo CD is rid of before it deletes any workload.
func (c *Cascade) findFirst() {
	for _, d := range c.drops {
		if d.by.GroupKind != model.ApplicationKind || d.Pruning {
			continue
		}
		for ref := range d.Only {
			steps := c.wavesOf(d.by, ref)
			if !slices.ContainsFunc(c.change.Workloads, func(w model.Workload) bool { return !isEarlier(steps, c.waves[w.Ref()]) }) {
				c.change.First.Insert(ref)
			}
		}
	}
}

// isEarlier reports whether one Application puts a before b.
func isEarlier(a, b []wave) bool {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return a[i].application == b[i].application && a[i].number > b[i].number
		}
	}
	return false
}

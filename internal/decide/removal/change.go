package removal

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Change is what one verdict does to the entries. It can be applied to entries that are newer than those which the
// verdict saw, and more than once. The zero value changes nothing.
type Change struct {
	// Hold is that of a refusal, and Pass that of a permission. Either may be nil.
	Hold *Hold
	Pass *Pass

	key, user string
	// seenAttempt is that of the pass which the user had for the same release when a refused request arrived.
	seenAttempt string

	allows, joins, isUpgrade bool
	release                  model.Owner
	// freed are the keys of what an allowed removal deletes, and of the hooks that it creates.
	freed sets.Set[string]
	// workloads are the keys of those that a controller deletes for the remover.
	workloads sets.Set[string]
	// remaining are the keys of what a release has after an upgrade. It is nil if that is unknown.
	remaining sets.Set[string]

	// ended has the holds whose cause is gone, each with the Until that it had then.
	ended map[string]time.Time
}

// End is the change that ends some holds, unless a refusal has renewed them since they were read.
func End(holds map[string]Hold) Change {
	ended := map[string]time.Time{}
	for key, hold := range holds {
		ended[key] = hold.Until
	}
	return Change{ended: ended}
}

// Ending returns the change, and has it end some holds as well.
func (c Change) Ending(holds map[string]Hold) Change {
	c.ended = End(holds).ended
	return c
}

// Supersedes reports whether an earlier change that has not been written yet no longer needs to be.
func (c Change) Supersedes(earlier Change) bool {
	return c.allows && earlier.Hold != nil && earlier.key == c.key
}

// Lifts reports whether the change takes anything out of the admission policy.
func (c Change) Lifts(entries Entries) bool {
	after := Entries{Holds: maps.Clone(entries.Holds), Passes: map[string]Pass{}}
	if c.allows {
		c.free(after)
	}
	return !after.EnforcesAllOf(entries)
}

// Apply makes the change. It fails, and changes nothing, if there is no room for a hold.
func (c Change) Apply(entries Entries) error {
	if c.Hold != nil {
		return c.place(entries)
	}
	maps.DeleteFunc(entries.Holds, func(key string, hold Hold) bool { return c.ended[key].Equal(hold.Until) })
	if !c.allows {
		return nil
	}
	c.free(entries)
	switch earlier := entries.Passes[c.key]; {
	case c.Pass != nil && earlier.isUninstall() && (c.joins || earlier.Attempt == c.Pass.Attempt):
		entries.Passes[c.key] = earlier.renewed(*c.Pass)
	case c.Pass != nil:
		entries.Passes[c.key] = *c.Pass
	case c.release.Exists():
		delete(entries.Passes, c.key)
	}
	entries.evictPasses()
	return nil
}

func (c Change) place(entries Entries) error {
	pass := entries.Passes[c.key]
	if pass.isUninstall() && pass.Attempt != c.seenAttempt && pass.Attempt != c.Hold.Attempt {
		// Another attempt has been allowed meanwhile, and the hold would stop it halfway.
		return nil
	}
	hold, err := entries.fit(c.key, entries.Holds[c.key].merged(*c.Hold))
	if err != nil {
		return err
	}
	entries.Holds[c.key] = hold
	// An earlier attempt that is running its hook comes back for the terms of its pass.
	if !pass.InHook || pass.Attempt == c.Hold.Attempt {
		delete(entries.Passes, c.key)
	}
	return nil
}

// free takes what an allowed removal will do out of every hold on its user, and on a controller that carries it out.
func (c Change) free(entries Entries) {
	if !c.isUpgrade {
		delete(entries.Holds, c.key)
	}
	for key, hold := range entries.Holds {
		if hold.User != c.user && !c.isCarriedOutDespite(hold) {
			continue
		}
		if hold = c.freeFrom(hold); hold.IsEmpty() && len(hold.Judged) == 0 {
			delete(entries.Holds, key)
		} else {
			entries.Holds[key] = hold
		}
	}
}

// isCarriedOutDespite reports whether a hold keeps a controller from an operator that it is now to remove.
func (c Change) isCarriedOutDespite(hold Hold) bool {
	return hold.HasCause() && model.IsServiceAccount(hold.User) && c.workloads.HasAny(slices.Concat(hold.Objects, hold.Judged)...)
}

func (c Change) freeFrom(hold Hold) Hold {
	hold.Objects = without(hold.Objects, c.freed)
	hold.Judged = without(hold.Judged, c.freed)
	hold.Hooks = without(hold.Hooks, c.freed)
	if c.release.Exists() && c.release.Namespace == hold.Release.Namespace {
		hold.AnyHook = false
	}
	if !c.isUpgrade || !has(hold.Releases, c.release.String()) {
		return hold
	}
	// The refused Helm may still be at work, so the hold keeps all that the upgrade does not itself delete.
	hold.Objects = sorted(sets.New(hold.Objects...).Intersection(c.remaining))
	hold.Record = ""
	hold.ByMarks = false
	return hold
}

package removal

import (
	"maps"
	"slices"
	"time"
)

// Entries are the holds and the passes, each under the key of its user and its removal.
type Entries struct {
	Holds  map[string]Hold
	Passes map[string]Pass
}

// At returns a copy, which may be changed, of the entries that have not run out by some time.
func (e Entries) At(now time.Time) Entries {
	current := Entries{Holds: map[string]Hold{}, Passes: map[string]Pass{}}
	for key, hold := range e.Holds {
		if now.Before(hold.Until) {
			current.Holds[key] = hold
		}
	}
	for key, pass := range e.Passes {
		if now.Before(pass.Until) {
			current.Passes[key] = pass
		}
	}
	return current
}

// NextEnd returns when the first entry runs out.
func (e Entries) NextEnd() (end time.Time, found bool) {
	var ends []time.Time
	for _, hold := range e.Holds {
		ends = append(ends, hold.Until)
	}
	for _, pass := range e.Passes {
		ends = append(ends, pass.Until)
	}
	if len(ends) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(ends, time.Time.Compare), true
}

// HoldOn returns the first hold that refuses a request, if there is one.
func (e Entries) HoldOn(r Request) (Hold, bool) {
	for _, key := range sortedKeys(e.Holds) {
		if e.Holds[key].Refuses(r) {
			return e.Holds[key], true
		}
	}
	return Hold{}, false
}

// Binds reports whether any hold is on a user.
func (e Entries) Binds(user string) bool {
	for _, hold := range e.Holds {
		if hold.User == user {
			return true
		}
	}
	return false
}

// EnforcesAllOf reports whether the admission policy refuses under e every request that it does under other.
func (e Entries) EnforcesAllOf(other Entries) bool {
	for key, hold := range other.Holds {
		if !e.Holds[key].Covers(hold.Enforced) {
			return false
		}
	}
	return true
}

func sortedKeys[T any](entries map[string]T) []string { return slices.Sorted(maps.Keys(entries)) }

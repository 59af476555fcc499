// Package dependents works out which custom resources a removal would harm.
package dependents

import (
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Harm is a set of things that can happen to an object.
type Harm uint8

// The three harms, and the sets that the override accepts.
const (
	// Erased objects go with their CRD or Namespace.
	Erased Harm = 1 << iota
	// Unreadable objects lose their conversion webhook.
	Unreadable
	// Undeletable objects lose the controller behind a finalizer.
	Undeletable

	Stranded = Unreadable | Undeletable
	AnyHarm  = Erased | Stranded
)

// The values of the override annotation.
const (
	OverrideStrand = "true"
	OverrideErase  = "erase"
	// OverrideEraseUnsaved also lets the server repair a Terminating CRD that it could not save.
	OverrideEraseUnsaved = "erase-unsaved"
)

// Accepted returns the harms that a value of the override accepts.
func Accepted(override string) Harm {
	return map[string]Harm{OverrideStrand: Stranded, OverrideErase: AnyHarm, OverrideEraseUnsaved: AnyHarm}[override]
}

// Override returns the least value of the override that accepts h.
func (h Harm) Override() string {
	if h&Erased != 0 {
		return OverrideErase
	}
	return OverrideStrand
}

// Words names each harm in the set.
func (h Harm) Words() []string {
	var words []string
	for i, word := range []string{"erased", "unreadable", "undeletable"} {
		if h&(1<<i) != 0 {
			words = append(words, word)
		}
	}
	return words
}

func (h Harm) String() string { return text.And(h.Words()) }

package model

import "github.com/crd-lifeguard/crd-lifeguard/internal/text"

// Harm is a set of things that can happen to an object.
type Harm uint8

// The harms, and the sets that the override accepts.
const (
	// Erased objects go with their CRD, their Namespace or their owner.
	Erased Harm = 1 << iota
	// Unreadable objects lose their conversion webhook.
	Unreadable
	// Undeletable objects lose the controller behind a finalizer.
	Undeletable
	// Unmanaged objects lose their controller. It is a harm only to those that are protected.
	Unmanaged
	// Unsaved objects are erased with something that no snapshot brings back, such as a volume claim.
	Unsaved

	Stranded = Unreadable | Undeletable | Unmanaged
	AnyHarm  = Erased | Stranded | Unsaved
)

// The values of the override annotation.
const (
	OverrideStrand       = "true"
	OverrideErase        = "erase"
	OverrideEraseUnsaved = "erase-unsaved"
)

// AcceptedBy returns the harms that a value of the override accepts.
func AcceptedBy(override string) Harm {
	switch override {
	case OverrideStrand:
		return Stranded
	case OverrideErase:
		return Stranded | Erased
	case OverrideEraseUnsaved:
		return AnyHarm
	}
	return 0
}

// Override returns the least value of the override that accepts h.
func (h Harm) Override() string {
	switch {
	case h.Has(Unsaved):
		return OverrideEraseUnsaved
	case h.Has(Erased):
		return OverrideErase
	}
	return OverrideStrand
}

// Has reports whether the sets have a harm in common.
func (h Harm) Has(other Harm) bool { return h&other != 0 }

// Without returns the harms of h that are not in other.
func (h Harm) Without(other Harm) Harm { return h &^ other }

// Words names each harm in the set that happens to the object itself.
func (h Harm) Words() []string {
	var words []string
	for i, word := range []string{"erased", "unreadable", "undeletable", "unmanaged"} {
		if h.Has(1 << i) {
			words = append(words, word)
		}
	}
	return words
}

func (h Harm) String() string { return text.And(h.Words()) }

// Need says whether an object must be saved before a removal goes ahead.
type Need int

// The needs, the least first. Only the last can refuse a removal.
const (
	NotSaved Need = iota
	// SavedLast is for derived objects, which a controller makes again.
	SavedLast
	// Precaution is for objects that lose their operator, and that the verdict expects to stay.
	Precaution
	// SavedIfItFits is for the remover's own objects, and for dependents whose erasure cannot be refused.
	SavedIfItFits
	MustBeSaved
)

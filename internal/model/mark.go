package model

import "slices"

// Policy is what an object asks of its Owner.
type Policy uint8

// The policies.
const (
	// Inherit leaves it to the Owner's own settings.
	Inherit Policy = iota
	Keep
	Delete
)

// Mark is what an object's labels and annotations say of one Owner. Whoever may write the object can
// forge it.
type Mark struct {
	Owner Owner
	// OnDelete applies when the Owner is deleted, and OnPrune when the object leaves the Owner's source.
	OnDelete, OnPrune Policy
	// Replace means that the Owner may delete the object in order to create it again.
	Replace bool
	// Guessed means that it rests on a label that other tools set too. Only the Owner can confirm it.
	Guessed bool
}

// Marks are all of an object's, with the tool first that has the last word.
type Marks []Mark

// Owners returns those that the object surely names.
func (m Marks) Owners() []Owner {
	var owners []Owner
	for _, mark := range m {
		if !mark.Guessed {
			owners = append(owners, mark.Owner)
		}
	}
	return owners
}

// Main returns the Owner through which the object is to be removed, which may be none.
func (m Marks) Main() Owner {
	if len(m) == 0 || m[0].Guessed {
		return Owner{}
	}
	return m[0].Owner
}

// Of returns the mark of one kind of Owner. Without one, its Owner is none.
func (m Marks) Of(kind OwnerKind) Mark {
	for _, mark := range m {
		if mark.Owner.Kind == kind {
			return mark
		}
	}
	return Mark{}
}

// Release returns the Helm release, which may be none.
func (m Marks) Release() Owner { return m.Of(ReleaseOwner).Owner }

// NameAny reports whether the object surely names one of the owners.
func (m Marks) NameAny(owners []Owner) bool {
	return slices.ContainsFunc(m, func(mark Mark) bool { return !mark.Guessed && mark.Owner.In(owners) })
}

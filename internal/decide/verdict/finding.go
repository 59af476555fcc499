package verdict

import (
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Dependent is an object that would come to a harm that counts.
type Dependent struct {
	impact.Effect
	// OwnsClaim means that the object counts only because a volume claim would go with it.
	OwnsClaim bool
}

// Finding is the outcome of the search in one CRD. Its objects are added a page at a time, so that a
// refusal need not wait for the end of the list.
type Finding struct {
	impact.AffectedCRD
	Dependents []Dependent
	// More means that the search stopped before the end of the list.
	More bool

	accepted          model.Harm
	preDeleteHookRuns bool
	// unmanaged counts the unharmed objects that would be left without their operator.
	unmanaged int
	// listFailure and claimFailure say why the objects, or the claims of some, are unobserved.
	listFailure, claimFailure *model.Fact
}

// NeedsSearch reports whether any object could count.
func (f *Finding) NeedsSearch() bool {
	return f.CRD.Established && f.Possible().Without(f.accepted) != 0
}

// exemption returns the harms that do not count for an object, unless it owns a volume claim.
func (f *Finding) exemption(effect impact.Effect) model.Harm {
	hasFinalizer := len(effect.Finalizers) > 0
	switch {
	case effect.Own && (!hasFinalizer || f.preDeleteHookRuns):
		return model.AnyHarm
	case effect.Own:
		return model.Erased
	case effect.Derived && !hasFinalizer:
		return model.AnyHarm
	}
	return 0
}

// NeedsClaim reports whether Add must be told if the object owns a volume claim.
func (f *Finding) NeedsClaim(effect impact.Effect) bool {
	return effect.Harm.Without(f.accepted).Has(model.Erased) && f.exemption(effect).Has(model.Erased)
}

// Add weighs one object. claim is looked at only if NeedsClaim.
func (f *Finding) Add(effect impact.Effect, claim model.Fact) {
	exempt := f.exemption(effect)
	if effect.Harm == 0 && exempt == 0 && effect.Controlled {
		f.unmanaged++
	}
	dependent := Dependent{Effect: effect}
	if f.NeedsClaim(effect) {
		dependent.OwnsClaim = claim.State == model.Present
		if claim.State == model.Unobserved {
			f.claimFailure = &claim
		}
	}
	if !dependent.OwnsClaim {
		dependent.Harm = effect.Harm.Without(exempt)
	}
	if dependent.Harm.Without(f.accepted) != 0 {
		f.Dependents = append(f.Dependents, dependent)
	}
}

// Fail notes that the objects could not be listed to the end.
func (f *Finding) Fail(why model.Fact) { f.listFailure = &why }

// Fact says whether there are dependents. One that was found settles it, whatever claims are unknown.
func (f *Finding) Fact() model.Fact {
	switch {
	case f.listFailure != nil:
		return *f.listFailure
	case len(f.Dependents) > 0:
		return model.Fact{State: model.Present}
	case f.claimFailure != nil:
		return *f.claimFailure
	}
	return model.NotFound()
}

// Harm is all that the dependents would come to or, if they are unobserved, could.
func (f *Finding) Harm() model.Harm {
	if f.Fact().State == model.Unobserved {
		return f.Possible()
	}
	var harm model.Harm
	for _, dependent := range f.Dependents {
		harm |= dependent.Harm
	}
	return harm
}

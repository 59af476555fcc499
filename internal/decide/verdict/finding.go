package verdict

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Dependent is an object that would come to a harm that counts.
type Dependent struct{ impact.Effect }

// Finding is the outcome of the search in one CRD. Its objects are added a page at a time, so that a
// refusal need not wait for the end of the list.
type Finding struct {
	impact.AffectedCRD
	Dependents []*Dependent
	// More means that the search stopped before the end of the list.
	More bool
	// Along are the volume claims, Namespaces and workloads that would be deleted with the Dependents.
	Along []model.ObjectRef
	// Kept means that the remover deletes the CRD, but that lifeguard keeps it while it has objects.
	Kept bool

	// accepted are the harms that do not count, and acceptedAlong those that the override on a CRD accepts for the objects
	// that go with that CRD's objects.
	accepted, acceptedAlong model.Harm
	// takesPrecaution means that objects which only lose their operator are saved.
	takesPrecaution bool
	// neverErases means that the override is true, which promises that the objects stay.
	neverErases bool
	// keepable means that the override true would keep the CRD.
	keepable bool
	// hookExcuses means that a hook may clean up the remover's own objects, and hookRuns that one surely runs.
	hookExcuses, hookRuns bool
	// countsAll means that no object is exempt.
	countsAll bool
	// takenOverBy are the workloads that look after some objects in place of one that goes.
	takenOverBy sets.Set[model.ObjectRef]
	// unmanaged counts the unharmed objects that would be left without their operator.
	unmanaged int
	// searched means that some page was read, and toSave that an object on one goes into a snapshot.
	searched, toSave bool
	// listFailure and claimFailure say why the objects, or the claims of some, are unobserved.
	listFailure, claimFailure *model.Fact
}

// NeedsSearch reports whether any object could count.
func (f *Finding) NeedsSearch() bool {
	return f.CRD.Established && (f.possible().Without(f.accepted) != 0 || f.neverErases && f.hookRuns)
}

// hookMayErase reports whether the override lets a hook run that may wipe the objects, as many do.
func (f *Finding) hookMayErase() bool { return f.hookRuns && f.accepted.Has(model.Erased) }

// Evaluate is the effect on an object, with what a hook may do under the override.
func (f *Finding) Evaluate(object model.Object) impact.Effect {
	effect := f.AffectedCRD.Evaluate(object)
	if f.hookMayErase() && f.exemption(effect) == 0 {
		effect.Harm |= model.Erased
	}
	return effect
}

func (f *Finding) possible() model.Harm {
	if f.Possible().Has(model.Erased) || f.hookMayErase() {
		return f.Possible() | model.Erased | model.Unsaved
	}
	return f.Possible()
}

// OnlyClaimsCount reports whether an object could count only by a volume claim that goes along.
func (f *Finding) OnlyClaimsCount() bool { return f.possible().Without(f.accepted) == model.Unsaved }

func (f *Finding) acceptedFor(effect impact.Effect) model.Harm {
	if effect.Collected && !effect.Anyway {
		return f.accepted | f.acceptedAlong
	}
	return f.accepted
}

// exemption returns the harms that do not count for an object, unless it owns a volume claim.
func (f *Finding) exemption(effect impact.Effect) model.Harm {
	hasFinalizer := len(effect.Finalizers) > 0
	switch {
	case f.countsAll:
		return 0
	case effect.Own && (!hasFinalizer || f.hookExcuses):
		return model.AnyHarm
	case effect.Own:
		return model.Erased | model.Unmanaged
	case effect.Derived && !hasFinalizer:
		return model.AnyHarm
	}
	return 0
}

// Counts reports whether an object is a dependent, whatever claims it owns and whatever is accepted.
func (f *Finding) Counts(effect impact.Effect) bool {
	return effect.Harm.Without(f.exemption(effect)) != 0
}

// NeedsClaim reports whether Add must be told if a volume claim goes with the object.
func (f *Finding) NeedsClaim(effect impact.Effect) bool {
	return effect.Harm.Has(model.Erased) && !f.acceptedFor(effect).Has(model.Unsaved)
}

// Add weighs one object. claim is looked at only if NeedsClaim.
func (f *Finding) Add(effect impact.Effect, claim model.Fact) {
	exempt := f.exemption(effect)
	if effect.Harm == 0 && exempt == 0 && effect.Controlled {
		f.unmanaged++
	}
	if !effect.Controlled && effect.Survivor.Name != "" {
		f.takenOverBy.Insert(effect.Survivor)
	}
	f.toSave = f.toSave || f.Need(effect) != model.NotSaved
	dependent := Dependent{Effect: effect}
	dependent.Harm = f.harmTo(effect, exempt)
	switch {
	case !f.NeedsClaim(effect):
	case claim.State == model.Present:
		dependent.Harm = effect.Harm | model.Unsaved
	case claim.State == model.Unobserved && dependent.Harm.Without(f.acceptedFor(effect)) == 0:
		f.claimFailure = &claim
	}
	if dependent.Harm.Without(f.acceptedFor(effect)) != 0 {
		f.Dependents = append(f.Dependents, new(dependent))
	}
}

// harmTo is the harm that counts for an object. Where none may be erased, so does a deletion by name or by a hook.
func (f *Finding) harmTo(effect impact.Effect, exempt model.Harm) model.Harm {
	harm := effect.Harm.Without(exempt)
	if f.neverErases && (effect.ByName && harm != 0 || f.hookRuns && exempt == 0) {
		harm |= model.Erased
	}
	return harm
}

// Searched notes that the objects were listed, and whether pages were left.
func (f *Finding) Searched(more bool) {
	f.searched = true
	f.More = more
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
	switch {
	case f.Fact().State != model.Unobserved:
	case f.accepted.Has(model.Erased):
		return f.possible()
	default:
		return f.Possible()
	}
	var harm model.Harm
	for _, dependent := range f.Dependents {
		harm |= dependent.Harm
	}
	return harm
}

// canStay reports whether the override true would let the removal go ahead, with the objects kept.
func (f *Finding) canStay() bool {
	if f.Fact().State == model.Unobserved {
		return !f.Possible().Has(model.Erased)
	}
	return (f.keepable || !f.Goes) && !slices.ContainsFunc(f.Dependents, func(d *Dependent) bool { return d.Anyway })
}

// MayDelete reports whether deleting a dependent is a way on. A built-in object may be a Namespace or a Node, and
// one that a survivor may control may be another operator's.
func (f *Finding) MayDelete(d *Dependent) bool { return !f.CRD.BuiltIn && d.Survivor.Name == "" }

// Survivors are the workloads that stay, and that may control some dependents.
func (f *Finding) Survivors() []model.ObjectRef {
	survivors := sets.New[model.ObjectRef]()
	for _, dependent := range f.Dependents {
		survivors.Insert(dependent.Survivor)
	}
	return slices.SortedFunc(maps.Keys(survivors.Delete(model.ObjectRef{})), model.CompareRefs)
}

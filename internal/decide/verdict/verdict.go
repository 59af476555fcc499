// Package verdict decides whether a removal may go ahead: which harms are exempt, which an override
// accepts, and what a refusal advises.
package verdict

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Failure is why a removal could not be judged.
type Failure int

// The failures. Each refuses, like any unobserved fact.
const (
	NoFailure Failure = iota
	// UnknownImpact means that it could not be read what the removal reaches.
	UnknownImpact
	// UnreadableSource means that the remover's own record could not be read.
	UnreadableSource
	// CannotPass means that the removal could not be allowed whole this time. No override helps with that.
	CannotPass
	// CannotSave means that dependents would be erased unsaved, and StillSaving that they are not saved yet.
	CannotSave
	StillSaving
)

// Verdict is the answer to one removal.
type Verdict struct {
	model.Removal
	Findings []*Finding
	// Overridden means that an override is set on something that lifeguard guards.
	Overridden bool
	// Leftovers are the webhook configurations that an allowed removal leaves failing closed.
	Leftovers []model.Node
	// Groups are the operator's API groups, and OwnedNamespaces those that go with erased objects. They are known only
	// of a removal that erases objects, and that nothing else refuses.
	Groups, OwnedNamespaces sets.Set[string]
	Snapshot                Snapshot

	Failure Failure
	cause   model.Fact
}

// New starts the verdict on a removal. Its findings are yet to be told of the objects.
func New(removal model.Removal, affected []impact.AffectedCRD) *Verdict {
	v := &Verdict{Removal: removal}
	var acceptedAlong model.Harm
	for _, crd := range affected {
		acceptedAlong |= model.AcceptedBy(crd.AllowDelete).Without(model.Stranded)
	}
	for _, crd := range affected {
		finding := &Finding{
			AffectedCRD:     crd,
			accepted:        v.accepted() | model.AcceptedBy(crd.AllowDelete),
			acceptedAlong:   acceptedAlong,
			takesPrecaution: !removal.SkipsPrecaution,
			keepable:        isKeepable(removal, crd),
			hookExcuses:     removal.PreDeleteHookRuns || removal.HookUnknown,
			takenOverBy:     sets.New[model.ObjectRef](),
			countsAll:       removal.CountsAll,
			hookRuns:        removal.PreDeleteHookRuns && !crd.CRD.BuiltIn,
		}
		finding.neverErases = removal.Override.Value == model.OverrideStrand && !finding.accepted.Has(model.Erased)
		if crd.Goes && !Erases(removal, crd) {
			finding.Goes = false
			finding.Kept = true
		}
		if model.AcceptedBy(removal.Override.Value) != 0 || finding.accepted != v.accepted() {
			v.Overridden = true
		}
		v.Findings = append(v.Findings, finding)
	}
	return v
}

func isKeepable(removal model.Removal, crd impact.AffectedCRD) bool {
	return crd.Goes && removal.SparesCRDs && removal.ByName.Has(crd.CRD.Node().ObjectRef)
}

// Erases reports whether a CRD goes in a removal, and is not one that lifeguard keeps under the override true.
func Erases(removal model.Removal, crd impact.AffectedCRD) bool {
	acceptsErasure := (removal.Accepted | model.AcceptedBy(crd.AllowDelete)).Has(model.Erased)
	isKept := isKeepable(removal, crd) && removal.Override.Value == model.OverrideStrand && !acceptsErasure
	return crd.Goes && !isKept
}

// Failed is the verdict on a removal that could not be judged.
func Failed(removal model.Removal, failure Failure, cause model.Fact) *Verdict {
	v := &Verdict{Removal: removal}
	v.Fail(failure, cause)
	return v
}

// Fail refuses the removal. With erase-unsaved the user accepts any harm, so a failure that will not pass by itself does
// not refuse. One that may pass does, since the objects could be saved at the next attempt.
func (v *Verdict) Fail(failure Failure, cause model.Fact) {
	mayPass := failure == CannotPass || failure == StillSaving || cause.Passing && v.Accepted != model.AnyHarm
	v.cause = cause
	if v.accepted() == model.AnyHarm && !mayPass {
		v.Overridden = true
		return
	}
	v.Failure = failure
}

func (v *Verdict) accepted() model.Harm { return v.Accepted | model.AcceptedBy(v.Override.Value) }

// DropUnaffected leaves out the built-in kinds and the bystanders in which nothing was found. Most operators may write some.
func (v *Verdict) DropUnaffected() {
	v.Findings = slices.DeleteFunc(v.Findings, func(f *Finding) bool {
		return (f.CRD.BuiltIn || f.IsBystander() && !f.MaySave()) && f.Fact().State == model.Absent
	})
}

// KeptUIDs are the CRDs that stay while they have objects, although the remover deletes them.
func (v *Verdict) KeptUIDs() []types.UID {
	var kept []types.UID
	for _, finding := range v.Findings {
		if finding.Kept {
			kept = append(kept, finding.CRD.UID)
		}
	}
	return kept
}

// Harmful reports whether there are dependents, or might be.
func (v *Verdict) Harmful() bool { return v.Has(model.Present) || v.Has(model.Unobserved) }

// Refused reports whether the removal may not go ahead.
func (v *Verdict) Refused() bool { return !v.Advisory && v.Harmful() }

// Warns reports whether it may go ahead although there are dependents, or might be.
func (v *Verdict) Warns() bool { return v.Advisory && v.Harmful() }

// IsUnguarded reports whether the server sees none of the objects that stand in the way.
func (v *Verdict) IsUnguarded() bool {
	return v.Harmful() && v.Failure == NoFailure && !slices.ContainsFunc(v.open(), func(f *Finding) bool { return !f.Unguarded })
}

// Endangered returns the CRDs that have dependents, or might have.
func (v *Verdict) Endangered() []*model.CRD {
	var crds []*model.CRD
	for _, finding := range v.open() {
		crds = append(crds, finding.CRD)
	}
	return crds
}

// open returns the findings that stand in the way: first those with dependents.
func (v *Verdict) open() []*Finding {
	return slices.Concat(v.findingsIn(model.Present), v.findingsIn(model.Unobserved))
}

// IsPassing reports whether the removal is refused only for causes that may be gone at the next attempt.
func (v *Verdict) IsPassing() bool {
	switch {
	case v.Failure == CannotPass || v.Failure == StillSaving:
		return true
	case v.Has(model.Present) || v.Failure != NoFailure && !v.cause.Passing:
		return false
	}
	return v.Harmful() && !slices.ContainsFunc(v.open(), func(f *Finding) bool { return !f.Fact().Passing })
}

// TakenOverBy returns the workloads that stay, and because of which some object is no dependent.
func (v *Verdict) TakenOverBy() sets.Set[model.ObjectRef] {
	all := sets.New[model.ObjectRef]()
	for _, finding := range v.Findings {
		all = all.Union(finding.takenOverBy)
	}
	return all
}

// Has reports whether any observation came out in the given state.
func (v *Verdict) Has(state model.State) bool {
	if state == model.Unobserved && v.Failure != NoFailure {
		return true
	}
	return len(v.findingsIn(state)) > 0
}

// Complete reports whether it is known of every object that was looked at whether it counts.
func (v *Verdict) Complete() bool {
	return !v.Has(model.Unobserved) && !slices.ContainsFunc(v.Findings, func(f *Finding) bool { return f.claimFailure != nil })
}

func (v *Verdict) findingsIn(state model.State) []*Finding {
	return slices.DeleteFunc(slices.Clone(v.Findings), func(f *Finding) bool { return f.Fact().State != state })
}

// Harm is all that the removal would or might do.
func (v *Verdict) Harm() model.Harm {
	if v.Failure != NoFailure {
		return model.AnyHarm
	}
	var harm model.Harm
	for _, finding := range v.Findings {
		harm |= finding.Harm()
	}
	return harm
}

// OnlyDeleting reports whether the removal is refused only for objects that are being deleted already.
// Their operator still runs, so they may be gone in a moment.
func (v *Verdict) OnlyDeleting() bool {
	for _, finding := range v.Findings {
		if slices.ContainsFunc(finding.Dependents, func(d *Dependent) bool { return !d.Deleting }) {
			return false
		}
	}
	return v.Has(model.Present) && !v.Has(model.Unobserved)
}

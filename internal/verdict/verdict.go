// Package verdict decides whether a deletion may go ahead, and says why not. The server and the
// plugin ask the same Judge.
package verdict

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Verdict is the answer to one deletion.
type Verdict struct {
	// Action completes "refused to", as in "uninstall release ns/name".
	Action   string
	Findings []dependents.Finding
	// Err is why the deletion's reach could not be worked out. It refuses, like any unobserved fact.
	Err error
	// Unreadable means that the release record itself could not be read.
	Unreadable bool
	// Overridden means that an override is set on something that lifeguard guards.
	Overridden bool
	// Clears are the CRDs and Namespaces that an allowed uninstall goes on to delete.
	Clears []types.UID
	// TakenOverBy are the other releases that the operator's objects in the manifest name by now.
	TakenOverBy []release.ID

	// override is the annotation's value, and overrideCommand sets another.
	override        string
	overrideCommand func(value string) string
	// advice follows the findings.
	advice []text.Advice
	// casualties are what Helm deletes even when it is refused.
	casualties []text.Advice
}

// Refused reports whether there are dependents, or might be.
func (v *Verdict) Refused() bool { return v.Has(observe.Present) || v.Has(observe.Unobserved) }

// Has reports whether any observation came out in the given state.
func (v *Verdict) Has(state observe.State) bool {
	return state == observe.Unobserved && v.Err != nil ||
		slices.ContainsFunc(v.Findings, func(f dependents.Finding) bool { return f.State == state })
}

// Harm is all that the deletion would or might do.
func (v *Verdict) Harm() dependents.Harm {
	if v.Err != nil {
		return dependents.AnyHarm
	}
	var harm dependents.Harm
	for _, finding := range v.Findings {
		harm |= finding.Harm()
	}
	return harm
}

// Fail refuses for a reason that no override can help with.
func (v *Verdict) Fail(err error) { v.Err, v.overrideCommand = err, nil }

// unobserved records that something could not be read. Whoever accepts every harm need not know which.
func (v *Verdict) unobserved(err error, accepted dependents.Harm) *Verdict {
	if v.Overridden = accepted == dependents.AnyHarm; !v.Overridden {
		v.Err = err
	}
	return v
}

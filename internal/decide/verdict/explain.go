package verdict

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// These keep an explanation short enough to read, and to pass as warnings.
const (
	shownKinds    = 4
	shownCommands = 2
	shownNames    = 3
	longestCause  = 200
)

// Reader is whom a verdict is explained to.
type Reader struct {
	// ListsAll has the names of the CRDs whose objects the reader may list everywhere, and ListsIn those
	// of which they may list a namespace. An explanation names no other object.
	ListsAll sets.Set[string]
	ListsIn  sets.Set[Listing]
	// RemoveOwner advises how to remove an Owner that would make a dependent again.
	RemoveOwner func(model.Owner) text.Advice
}

// Listing is the objects of a CRD in one namespace.
type Listing struct{ CRD, Namespace string }

// Shown returns the findings that an explanation goes into: first those with dependents.
func (v *Verdict) Shown() (shown []*Finding, others int) {
	open := v.open()
	shown = open[:min(len(open), shownKinds)]
	return shown, len(open) - len(shown)
}

// FirstListings returns those that matter to a reader who may not list everywhere. Each costs an access
// review, so only the first few dependents are considered.
func (f *Finding) FirstListings() []Listing {
	var listings []Listing
	for _, dependent := range f.Dependents[:min(len(f.Dependents), shownNames)] {
		listing := Listing{CRD: f.CRD.Name, Namespace: dependent.Namespace}
		if dependent.Namespace != "" && !slices.Contains(listings, listing) {
			listings = append(listings, listing)
		}
	}
	return listings
}

// Summary is one line that names no object, so anyone may read it.
func (v *Verdict) Summary() string {
	var kinds []string
	for _, finding := range v.findingsIn(model.Present) {
		if !slices.Contains(kinds, finding.CRD.Kind) {
			kinds = append(kinds, finding.CRD.Kind)
		}
	}
	switch {
	case v.Failure == UnreadableSource:
		return v.cause.Reason
	case len(kinds) == 0:
		return "its dependents could not be observed"
	}
	return text.Few(kinds) + " objects still depend on it"
}

// Notes warn of what an allowed removal leaves: objects without their operator, and webhooks without
// their Service.
func (v *Verdict) Notes() []text.Advice {
	var kinds []string
	for _, finding := range v.Findings {
		if finding.unmanaged > 0 {
			kinds = append(kinds, finding.CRD.Kind)
		}
	}
	var notes []text.Advice
	if len(kinds) > 0 {
		notes = append(notes, text.Advice{Text: text.Few(kinds) + " objects stay, readable and deletable, but no longer have this operator."})
	}
	return append(notes, v.LeftoverNotes()...)
}

// LeftoverNotes are the notes on webhooks alone.
func (v *Verdict) LeftoverNotes() []text.Advice {
	var notes []text.Advice
	for _, left := range v.Leftovers {
		notes = append(notes, text.Advice{
			Text:     left.Title() + " stays, and will refuse requests without its Service. Delete it afterwards",
			Command:  text.Command("kubectl", "delete", strings.ToLower(left.Kind)+"/"+left.Name),
			Optional: true,
		})
	}
	return notes
}

// Warning says what an advisory removal strands, and the way back.
func (v *Verdict) Warning(reader Reader) []text.Advice {
	return append(v.Remaining(reader), text.Advice{Text: "That lasts until the operator runs again. If it is gone for good", Command: "kubectl lifeguard doctor"})
}

// Remaining says what remains and the harm, and advises nothing.
func (v *Verdict) Remaining(reader Reader) []text.Advice { return v.describe(reader, false) }

// Explain says what remains, the harm and the next commands.
func (v *Verdict) Explain(reader Reader) []text.Advice {
	lines := v.describe(reader, len(v.Successors) == 0)
	if v.Has(model.Present) {
		lines = slices.Concat(lines, v.keepAdvice(), v.Advice)
	}
	if value := v.Override.Value; value != "" && model.AcceptedBy(value) == 0 {
		lines = append(lines, text.Advice{Text: fmt.Sprintf("%s=%s was ignored: it takes true or erase.", names.AllowDelete, text.Clip(value, 20))})
	}
	if v.Failure != CannotPass {
		lines = append(lines, v.overrideAdvice()...)
	}
	return append(lines, v.Unprotectable...)
}

func (v *Verdict) describe(reader Reader, adviseDeletion bool) []text.Advice {
	var lines []text.Advice
	if v.Failure != NoFailure {
		lines = append(lines, text.Advice{Text: "Its dependents are unknown: " + text.Clip(v.cause.Reason, longestCause)})
	}
	shown, others := v.Shown()
	for _, finding := range shown {
		if finding.Fact().State == model.Unobserved {
			lines = append(lines, text.Advice{Text: finding.describeFailure(reader)})
			continue
		}
		visible := finding.visibleTo(reader)
		lines = append(lines, finding.describe(visible)...)
		if adviseDeletion {
			lines = append(lines, deletionAdvice(finding.CRD, visible, reader)...)
		}
	}
	if others > 0 {
		lines = append(lines, text.Advice{Text: "The same goes for " + text.Count(others, "more kind") + "."})
	}
	return lines
}

func (f *Finding) visibleTo(reader Reader) []Dependent {
	if reader.ListsAll.Has(f.CRD.Name) {
		return f.Dependents
	}
	first := slices.Clone(f.Dependents[:min(len(f.Dependents), shownNames)])
	return slices.DeleteFunc(first, func(d Dependent) bool { return !reader.ListsIn.Has(Listing{CRD: f.CRD.Name, Namespace: d.Namespace}) })
}

func (f *Finding) describe(visible []Dependent) []text.Advice {
	if len(visible) == 0 {
		return []text.Advice{{Text: fmt.Sprintf("%s objects that you may not list would be %s.", f.CRD.Kind, f.Harm())}}
	}
	var listed, withClaims []string
	for _, dependent := range visible {
		name := text.Name(dependent.Namespace, dependent.Name)
		listed = append(listed, name)
		if dependent.OwnsClaim {
			withClaims = append(withClaims, name)
		}
	}
	count := text.Count(len(visible), f.CRD.Kind+" object")
	if f.More || len(visible) < len(f.Dependents) {
		count = "At least " + count
	}
	lines := []text.Advice{{Text: fmt.Sprintf("%s would be %s: %s", count, f.Harm(), text.Few(listed))}}
	if len(withClaims) > 0 {
		lines = append(lines, text.Advice{Text: "Volume claims would be deleted with " + text.Few(withClaims), Optional: true})
	}
	return lines
}

func (f *Finding) describeFailure(reader Reader) string {
	cause := f.Fact().PublicReason
	if reader.ListsAll.Has(f.CRD.Name) {
		cause = text.Clip(f.Fact().Reason, longestCause)
	}
	if f.listFailure != nil {
		return fmt.Sprintf("Could not list %s: %s", f.CRD.Name, cause)
	}
	return fmt.Sprintf("Could not tell whether %s objects own volume claims: %s", f.CRD.Kind, cause)
}

package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// These keep an explanation short enough to read, and to pass as warnings.
const (
	shownKinds    = 4
	shownCommands = 2
	shownNames    = 3
	longestCause  = 200
	longestName   = 100
)

// Reader is whom a verdict is explained to.
type Reader struct {
	// ListsAll has the resources that the reader may list everywhere, and ListsIn those of which they may
	// list a namespace. Each is "resource.group", as a CRD's name is. An explanation names no other object.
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

// AlongResources are those of what goes along with the dependents, and of the workloads that may control them.
func (v *Verdict) AlongResources() []schema.GroupResource {
	var resources []schema.GroupResource
	for _, finding := range v.Findings {
		for _, ref := range slices.Concat(finding.Along, finding.Survivors()) {
			if resource := ref.GuessResource(); !slices.Contains(resources, resource) {
				resources = append(resources, resource)
			}
		}
	}
	return resources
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
	case v.Failure == CannotSave:
		return "its objects could not be saved"
	case v.Failure == StillSaving:
		return "its objects are still being saved"
	case v.Failure == CannotPass:
		return "it could not be allowed whole"
	case len(kinds) == 0:
		return "its dependents could not be observed"
	}
	return text.Few(kinds) + " objects still depend on it"
}

// Warning says what an advisory removal strands, and the way back.
func (v *Verdict) Warning(reader Reader) []text.Advice {
	wayBack := text.Advice{Text: "That lasts until the operator runs again. If it is gone for good", Command: "kubectl lifeguard doctor"}
	return slices.Concat(v.Remaining(reader), []text.Advice{wayBack}, v.Snapshot.Lines())
}

// Remaining says what remains, the harm and what goes along. It advises nothing.
func (v *Verdict) Remaining(reader Reader) []text.Advice {
	var lines []text.Advice
	switch cause := text.Clip(v.cause.Reason, longestCause); v.Failure {
	case NoFailure:
	case StillSaving:
		lines = append(lines, text.Advice{Text: "Its objects are still being saved. That goes on, so try again in a minute."})
	case CannotPass:
		lines = append(lines, text.Advice{Text: "It could not be allowed whole: " + cause})
	case CannotSave:
		lines = append(lines, text.Advice{Text: "Its objects could not be saved: " + cause})
	default:
		lines = append(lines, text.Advice{Text: "Its dependents are unknown: " + cause})
	}
	shown, others := v.Shown()
	for _, finding := range shown {
		if finding.Fact().State == model.Unobserved {
			lines = append(lines, text.Advice{Text: finding.describeFailure(reader)})
		} else {
			lines = append(lines, finding.describe(reader)...)
		}
	}
	if others > 0 {
		lines = append(lines, text.Advice{Text: "The same goes for " + text.Count(others, "more kind") + "."})
	}
	return lines
}

func (f *Finding) visibleTo(reader Reader) []*Dependent {
	if reader.ListsAll.Has(f.CRD.Name) {
		return f.Dependents
	}
	first := slices.Clone(f.Dependents[:min(len(f.Dependents), shownNames)])
	return slices.DeleteFunc(first, func(d *Dependent) bool { return !reader.ListsIn.Has(Listing{CRD: f.CRD.Name, Namespace: d.Namespace}) })
}

func (f *Finding) describe(reader Reader) []text.Advice {
	visible := f.visibleTo(reader)
	var listed []string
	for _, dependent := range visible {
		listed = append(listed, text.Name(dependent.Namespace, dependent.Name))
	}
	count := text.Count(len(visible), f.CRD.Kind+" object")
	if f.More || len(visible) < len(f.Dependents) {
		count = "At least " + count
	}
	line := fmt.Sprintf("%s would be %s: %s", count, f.Harm(), text.Few(listed))
	if len(visible) == 0 {
		line = fmt.Sprintf("%s objects that you may not list would be %s.", f.CRD.Kind, f.Harm())
	}
	lines := []text.Advice{{Text: line}}
	if len(f.Along) > 0 {
		lines = append(lines, text.Advice{Text: "And with them " + f.describeAlong(reader) + "."})
	}
	if f.Unguarded {
		lines = append(lines, text.Advice{Text: "Lifeguard's server does not look at " + f.CRD.Name + " here, so it would neither refuse for these nor save them."})
	}
	if survivors := f.Survivors(); len(survivors) > 0 {
		lines = append(lines, text.Advice{Text: describeSurvivors(survivors, reader) + " stays, and may control some of them. Delete none that is not yours."})
	}
	return lines
}

// describeSurvivors names only those that the reader may list.
func describeSurvivors(survivors []model.ObjectRef, reader Reader) string {
	var titles []string
	for _, survivor := range survivors {
		if reader.ListsAll.Has(survivor.GuessResource().String()) {
			titles = append(titles, survivor.Title())
		}
	}
	return cmp.Or(text.Few(titles), "Another workload")
}

// describeAlong counts by kind, and names only what the reader may list.
func (f *Finding) describeAlong(reader Reader) string {
	byKind := map[string][]string{}
	visible := map[string]bool{}
	for _, ref := range f.Along {
		byKind[ref.Kind] = append(byKind[ref.Kind], text.Name(ref.Namespace, ref.Name))
		visible[ref.Kind] = reader.ListsAll.Has(ref.GuessResource().String())
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		if visible[kind] {
			parts = append(parts, fmt.Sprintf("%s (%s)", text.Count(len(byKind[kind]), kind), text.Few(byKind[kind])))
		} else {
			parts = append(parts, kind+"s")
		}
	}
	return text.And(parts)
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

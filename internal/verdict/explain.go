package verdict

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// These keep an explanation within the 4096 characters that the API server passes on as warnings.
const (
	shownKinds    = 4
	shownCommands = 2
	shownNames    = 3
	longestCause  = 200
)

// MayList reports whether the reader may list a CRD's objects in a namespace, or in all for "".
type MayList func(crd *crds.CRD, namespace string) bool

// Summary is one line that names no object, so anyone may read it.
func (v *Verdict) Summary() string {
	var kinds []string
	for _, finding := range v.Findings {
		if finding.State == observe.Present && !slices.Contains(kinds, finding.CRD.Kind) {
			kinds = append(kinds, finding.CRD.Kind)
		}
	}
	if v.Unreadable && v.Err != nil {
		return v.Err.Error()
	}
	if len(kinds) == 0 {
		return "its dependents could not be observed"
	}
	return text.Few(kinds) + " objects still depend on it"
}

// Explain says what remains, the harm and the next commands, a line each.
func (v *Verdict) Explain(mayList MayList) []string {
	var lines []string
	if v.Err != nil {
		lines = append(lines, "Its dependents are unknown: "+text.Clip(observe.Cause(v.Err), longestCause))
	}
	open := slices.DeleteFunc(slices.Clone(v.Findings), func(f dependents.Finding) bool { return f.State == observe.Absent })
	slices.SortStableFunc(open, func(a, b dependents.Finding) int { return int(b.State - a.State) })
	for i, finding := range open {
		if i == shownKinds {
			lines = append(lines, "The same goes for "+text.Count(len(open)-i, "more kind")+".")
			break
		}
		lines = append(lines, explain(finding, mayList)...)
	}
	if v.Has(observe.Present) {
		lines = append(lines, v.advice...)
	}
	if v.override != "" && dependents.Accepted(v.override) == 0 {
		lines = append(lines, fmt.Sprintf("%s=%s was ignored: it takes true or erase.", names.AllowDelete, text.Clip(v.override, 20)))
	}
	if v.overrideCommand != nil {
		lines = append(lines, "To go ahead and accept the harm: "+v.overrideCommand(v.Harm().Override()))
	}
	lines = append(lines, v.casualties...)
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	return lines
}

// Idle warns of the objects that an allowed deletion leaves without their operator.
func (v *Verdict) Idle() []string {
	var kinds []string
	for _, finding := range v.Findings {
		if finding.Idle > 0 {
			kinds = append(kinds, finding.CRD.Kind)
		}
	}
	if len(kinds) == 0 {
		return nil
	}
	return []string{text.Few(kinds) + " objects stay, readable and deletable, but no longer have this operator."}
}

func explain(finding dependents.Finding, mayList MayList) []string {
	crd := finding.CRD
	if finding.State == observe.Unobserved {
		cause := finding.Reason
		if !mayList(crd, "") {
			// After its status, the API server's error can name the objects that it failed on.
			cause, _, _ = strings.Cut(cause, ":")
		}
		return []string{fmt.Sprintf("Could not list %s: %s", crd.Name, text.Clip(cause, longestCause))}
	}
	visible, whole := finding.Dependents, mayList(crd, "")
	if !whole {
		// Each namespace costs an access review, so only the first few are tried.
		visible = slices.DeleteFunc(slices.Clone(visible[:min(len(visible), shownNames)]), func(d dependents.Dependent) bool {
			return d.Namespace == "" || !mayList(crd, d.Namespace)
		})
	}
	if len(visible) == 0 {
		return []string{fmt.Sprintf("%s objects that you may not list would be %s.", crd.Kind, finding.Harm())}
	}
	listed := make([]string, len(visible))
	for i, dependent := range visible {
		listed[i] = text.Name(dependent.Namespace, dependent.Name)
	}
	count := text.Count(len(visible), crd.Kind+" object")
	if finding.More || len(visible) < len(finding.Dependents) {
		count = "At least " + count
	}
	return append([]string{fmt.Sprintf("%s would be %s: %s", count, finding.Harm(), text.Few(listed))}, commands(crd, visible)...)
}

// commands names what the user has to delete: the managing release, the owner, or the objects.
func commands(crd *crds.CRD, all []dependents.Dependent) []string {
	var lines []string
	for _, d := range all {
		var line string
		switch {
		case d.Deleting:
			line = "Being deleted already; wait for its finalizers: " + text.In(d.Namespace, "kubectl", "wait", "--for=delete", crd.Name+"/"+d.Name)
		case d.Owner != nil:
			owner := schema.FromAPIVersionAndKind(d.Owner.APIVersion, strings.ToLower(d.Owner.Kind)).GroupKind()
			// Anyone can write an owner reference, so it must not be able to pass for a flag.
			line = "Delete its owner first: " + text.In(d.Namespace, "kubectl", "delete", strings.TrimLeft(owner.String(), "-")+"/"+d.Owner.Name)
		case d.Release != release.ID{}:
			line = "Uninstall the release that manages it first: " + text.In(d.Release.Namespace, "helm", "uninstall", d.Release.Name)
		default:
			line = "Delete first: " + text.In(d.Namespace, append([]string{"kubectl", "delete", crd.Name}, plainNames(all, d.Namespace)...)...)
		}
		if !slices.Contains(lines, line) {
			if lines = append(lines, line); len(lines) == shownCommands {
				break
			}
		}
	}
	return lines
}

func plainNames(all []dependents.Dependent, namespace string) []string {
	var plain []string
	for _, d := range all {
		if d.Namespace == namespace && !d.Deleting && d.Owner == nil && d.Release == (release.ID{}) {
			if plain = append(plain, d.Name); len(plain) == shownNames {
				break
			}
		}
	}
	return plain
}

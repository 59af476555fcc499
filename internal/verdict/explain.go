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

// These keep an explanation short enough to read, and to pass as warnings.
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

// Remaining says what remains and the harm, and advises nothing.
func (v *Verdict) Remaining(mayList MayList) []text.Advice {
	return slices.DeleteFunc(v.findings(mayList), func(line text.Advice) bool { return line.Command != "" })
}

func (v *Verdict) findings(mayList MayList) []text.Advice {
	var lines []text.Advice
	if v.Err != nil {
		lines = append(lines, text.Advice{Text: "Its dependents are unknown: " + text.Clip(observe.Cause(v.Err), longestCause)})
	}
	open := slices.DeleteFunc(slices.Clone(v.Findings), func(f dependents.Finding) bool { return f.State == observe.Absent })
	slices.SortStableFunc(open, func(a, b dependents.Finding) int { return int(b.State - a.State) })
	for i, finding := range open {
		if i == shownKinds {
			lines = append(lines, text.Advice{Text: "The same goes for " + text.Count(len(open)-i, "more kind") + "."})
			break
		}
		lines = append(lines, v.explain(finding, mayList)...)
	}
	return lines
}

// Explain says what remains, the harm and the next commands.
func (v *Verdict) Explain(mayList MayList) []text.Advice {
	lines := v.findings(mayList)
	if v.Has(observe.Present) {
		lines = append(lines, v.advice...)
	}
	if v.override != "" && dependents.Accepted(v.override) == 0 {
		lines = append(lines, text.Advice{Text: fmt.Sprintf("%s=%s was ignored: it takes true or erase.", names.AllowDelete, text.Clip(v.override, 20))})
	}
	if v.overrideCommand != nil {
		lines = append(lines, text.Advice{Text: "To go ahead and accept the harm", Command: v.overrideCommand(v.Harm().Override())})
	}
	return append(lines, v.casualties...)
}

// Idle warns of the objects that an allowed deletion leaves without their operator.
func (v *Verdict) Idle() []text.Advice {
	var kinds []string
	for _, finding := range v.Findings {
		if finding.Idle > 0 {
			kinds = append(kinds, finding.CRD.Kind)
		}
	}
	if len(kinds) == 0 {
		return nil
	}
	return []text.Advice{{Text: text.Few(kinds) + " objects stay, readable and deletable, but no longer have this operator."}}
}

func (v *Verdict) explain(finding dependents.Finding, mayList MayList) []text.Advice {
	crd := finding.CRD
	if finding.State == observe.Unobserved {
		return []text.Advice{{Text: explainUnobserved(finding, mayList(crd, ""))}}
	}
	visible := finding.Dependents
	if !mayList(crd, "") {
		// Each namespace costs an access review, so only the first few are tried.
		visible = slices.DeleteFunc(slices.Clone(visible[:min(len(visible), shownNames)]), func(d dependents.Dependent) bool {
			return d.Namespace == "" || !mayList(crd, d.Namespace)
		})
	}
	if len(visible) == 0 {
		return []text.Advice{{Text: fmt.Sprintf("%s objects that you may not list would be %s.", crd.Kind, finding.Harm())}}
	}
	var listed, withClaims []string
	for _, dependent := range visible {
		listed = append(listed, text.Name(dependent.Namespace, dependent.Name))
		if dependent.OwnsClaim {
			withClaims = append(withClaims, text.Name(dependent.Namespace, dependent.Name))
		}
	}
	count := text.Count(len(visible), crd.Kind+" object")
	if finding.More || len(visible) < len(finding.Dependents) {
		count = "At least " + count
	}
	lines := []text.Advice{{Text: fmt.Sprintf("%s would be %s: %s", count, finding.Harm(), text.Few(listed))}}
	if len(withClaims) > 0 {
		lines = append(lines, text.Advice{Text: "Volume claims would be deleted with " + text.Few(withClaims), Optional: true})
	}
	if len(v.TakenOverBy) > 0 {
		return lines
	}
	return append(lines, commands(crd, visible)...)
}

// explainUnobserved leaves the cause out for a reader who may not list everything: it can name objects.
func explainUnobserved(finding dependents.Finding, mayListAll bool) string {
	cause := finding.Reason
	if !mayListAll {
		cause, _, _ = strings.Cut(cause, ":")
	}
	switch {
	case !finding.ClaimsUnknown:
		return fmt.Sprintf("Could not list %s: %s", finding.CRD.Name, text.Clip(cause, longestCause))
	case mayListAll:
		return fmt.Sprintf("Could not tell whether %s objects own volume claims: %s", finding.CRD.Kind, text.Clip(cause, longestCause))
	}
	return fmt.Sprintf("Could not tell whether %s objects own volume claims.", finding.CRD.Kind)
}

// commands names what the user has to delete: the managing release, the owner, or the objects.
func commands(crd *crds.CRD, all []dependents.Dependent) []text.Advice {
	var lines []text.Advice
	for _, d := range all {
		line := text.Advice{Optional: true}
		switch {
		case d.Deleting:
			line.Text, line.Command = "Being deleted already; wait for its finalizers", text.In(d.Namespace, "kubectl", "wait", "--for=delete", crd.Name+"/"+d.Name)
		case d.Owner != nil:
			owner := schema.FromAPIVersionAndKind(d.Owner.APIVersion, strings.ToLower(d.Owner.Kind)).GroupKind()
			// Anyone can write an owner reference, so it must not be able to pass for a flag.
			line.Text, line.Command = "Delete its owner first", text.In(d.Namespace, "kubectl", "delete", strings.TrimLeft(owner.String(), "-")+"/"+d.Owner.Name)
		case d.Release != release.ID{}:
			line.Text, line.Command = "Uninstall the release that manages it first", text.In(d.Release.Namespace, "helm", "uninstall", d.Release.Name)
		default:
			line = deleteFirst(crd, all, d.Namespace)
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
		if len(lines) == shownCommands {
			break
		}
	}
	return lines
}

// deleteFirst deletes the first few plain dependents of a namespace, as many as fit in a warning.
func deleteFirst(crd *crds.CRD, all []dependents.Dependent, namespace string) text.Advice {
	var advice text.Advice
	var objectNames []string
	for _, d := range all {
		if d.Namespace != namespace || d.Deleting || d.Owner != nil || d.Release != (release.ID{}) {
			continue
		}
		objectNames = append(objectNames, d.Name)
		longer := text.Advice{Text: "Delete first", Command: text.In(namespace, append([]string{"kubectl", "delete", crd.Name}, objectNames...)...), Optional: true}
		if advice.Command != "" && (len(objectNames) > shownNames || len(longer.String()) > text.MaxWarning) {
			break
		}
		advice = longer
	}
	return advice
}

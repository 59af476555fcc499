package cli

import (
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// checked is what one removal would get.
type checked struct {
	// Kind is empty for a release.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Allowed is the verdict, and Outcome what would really happen.
	Allowed bool     `json:"allowed"`
	Outcome prospect `json:"outcome"`
	// State says whether there are dependents.
	State      model.State  `json:"state"`
	Overridden bool         `json:"overridden,omitempty"`
	Resources  []checkedCRD `json:"resources,omitempty"`
	Messages   []string     `json:"messages,omitempty"`

	// heading is what the verdict is on, as in "shop/database: uninstall".
	heading string
	advice  []text.Advice
	// remaining is the part of the advice that says what would come to harm.
	remaining []text.Advice
	// aftermath is more advice, which holds only if the guard does refuse.
	aftermath []text.Advice
	// isUnguarded means that the server sees none of the objects that stand in the way.
	isUnguarded bool
}

type checkedCRD struct {
	CRD string `json:"crd"`
	model.Fact
	Harms      []string        `json:"harms,omitempty"`
	Count      int             `json:"count"`
	Dependents []checkedObject `json:"dependents,omitempty"`
	// Unguarded means that the server does not look at these objects.
	Unguarded bool `json:"unguarded,omitempty"`
	// Along are the volume claims, Namespaces and workloads that would be deleted with the Dependents.
	Along []model.Reference `json:"along,omitempty"`
}

type checkedObject struct {
	model.Reference
	Harms []string `json:"harms"`
}

// settle fills in what depends on the state of the guard.
func (c *checked) settle(guard inforce.Observation) {
	c.Outcome = outcomeUnder(guard)
	if c.isUnguarded {
		c.Outcome = unguarded
	}
	// A removal that affects some CRD is sent to the guard, even if it harms nothing.
	if c.Allowed && (c.Outcome != failed || len(c.Resources) == 0) {
		c.Outcome = allowed
	}
	if c.Outcome == refused || c.Outcome == unobservedGuard {
		c.advice = append(c.advice, c.aftermath...)
	}
}

// worstOf says whether anything is refused, and unobserved if any verdict is.
func worstOf(results []checked) model.State {
	worst := model.Absent
	for _, result := range results {
		if result.State == model.Unobserved {
			return model.Unobserved
		}
		if !result.Allowed {
			worst = model.Present
		}
	}
	return worst
}

func summarise(v judged) checked {
	result := checked{Allowed: !v.Refused(), State: model.Absent, Overridden: v.Overridden, isUnguarded: v.IsUnguarded()}
	if v.release.Exists() {
		result.Namespace, result.Name = v.release.Namespace, v.release.Name
		result.heading = v.release.String() + ": uninstall"
	} else {
		result.Kind, result.Namespace, result.Name = v.Subject.String(), v.Subject.Namespace, v.Subject.Name
		result.heading = v.Subject.Title() + ": deletion"
	}
	switch {
	case v.Refused():
		result.advice = v.Explain(readerOf(v.Verdict))
		result.remaining = v.Remaining(readerOf(v.Verdict))
	case v.Harmful():
		result.advice = v.Warning(readerOf(v.Verdict))
	default:
		result.advice = v.Notes(readerOf(v.Verdict))
	}
	for _, state := range []model.State{model.Present, model.Unobserved} {
		if v.Has(state) {
			result.State = state
		}
	}
	for _, finding := range v.Findings {
		result.Resources = append(result.Resources, summariseFinding(finding))
	}
	return result
}

func summariseFinding(finding *verdict.Finding) checkedCRD {
	result := checkedCRD{
		CRD: finding.CRD.Name, Fact: finding.Fact(), Harms: finding.Harm().Words(),
		Count: len(finding.Dependents), Along: model.References(finding.Along), Unguarded: finding.Unguarded,
	}
	for _, dependent := range finding.Dependents {
		ref := model.ObjectRef{GroupKind: finding.CRD.GroupKind(), Namespace: dependent.Namespace, Name: dependent.Name}
		result.Dependents = append(result.Dependents, checkedObject{Reference: ref.Reference(), Harms: dependent.Harm.Words()})
	}
	return result
}

func (s *session) showChecked(results []checked) {
	for _, result := range results {
		switch {
		case result.Outcome == allowed && result.State != model.Absent:
			s.wrap(yellow, "! ", "  ", result.heading+" allowed, with a warning")
		case result.State == model.Unobserved && (result.Outcome == refused || result.Outcome == unobservedGuard):
			s.wrap(yellow, "? ", "  ", result.heading+" would be refused, because not all could be observed")
		case result.State == model.Unobserved:
			s.wrap(yellow, "? ", "  ", result.heading+" "+result.Outcome.words("do whatever harm could not be observed"))
		case result.Outcome != allowed:
			s.wrap(red, "✗ ", "  ", result.heading+" "+result.Outcome.words("do harm"))
		case result.Overridden:
			s.wrap(yellow, "✓ ", "  ", result.heading+" allowed by its override")
		case len(result.Resources) > 0:
			s.wrap(green, "✓ ", "  ", result.heading+" allowed; no custom resource would come to harm")
		case result.Kind != "":
			s.wrap(green, "✓ ", "  ", result.heading+" allowed; it takes nothing that a custom resource needs")
		default:
			s.wrap(green, "✓ ", "  ", result.heading+" allowed; it looks after no CRD")
		}
		s.explain("  ", result.advice)
	}
}

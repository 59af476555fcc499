// Package doctor finds what is stuck in a cluster, and traces each problem from cause to effect.
package doctor

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Cause is the kind of a finding's root.
type Cause string

// The causes. They are part of the JSON output.
const (
	ServiceMissing   Cause = "ServiceMissing"
	NoEndpoints      Cause = "NoEndpoints"
	BadCA            Cause = "BadCA"
	Unreachable      Cause = "Unreachable"
	BadAnswer        Cause = "BadAnswer"
	UnlistedVersion  Cause = "UnlistedVersion"
	NoController     Cause = "NoController"
	ControllerStuck  Cause = "ControllerStuck"
	KubernetesWaits  Cause = "KubernetesWaits"
	CRDStuck         Cause = "CRDStuck"
	APIServiceDown   Cause = "APIServiceUnavailable"
	NamespaceStuck   Cause = "NamespaceStuck"
	ReleaseStuck     Cause = "ReleaseStuck"
	AdoptedByRequest Cause = "Adopted"
	StoredViews      Cause = "StoredViews"
	DeletionPaused   Cause = "DeletionPaused"
	NotInForce       Cause = "GuardNotInForce"
	ChartIncomplete  Cause = "ChartIncomplete"
	DeletionPending  Cause = "DeletionPending"
	NotObserved      Cause = "NotObserved"
)

// Node is one link in a chain from cause to effect.
type Node struct {
	Text    string `json:"text"`
	Effects []Node `json:"effects,omitempty"`
}

// Fix is a command, and what it is for.
type Fix struct {
	Purpose string `json:"purpose"`
	Command string `json:"command,omitempty"`
	// Decision means that a person must know or weigh something first. The command may only show them more.
	Decision bool `json:"decision,omitempty"`
}

// Finding is a problem that is present, or something that could not be observed.
type Finding struct {
	Cause Cause `json:"cause"`
	model.Fact
	Node
	// Latent means that nothing is stuck yet. It does not count as a problem.
	Latent bool  `json:"latent,omitempty"`
	Fixes  []Fix `json:"fixes,omitempty"`
	// Objects are those that wait for a finalizer.
	Objects []model.Reference `json:"objects,omitempty"`
}

// fix adds a command that can be run as it is.
func (f *Finding) fix(purpose, command string) { f.addFix(Fix{Purpose: purpose, Command: command}) }

// decide adds a way on that is for a person to take.
func (f *Finding) decide(purpose, command string) {
	f.addFix(Fix{Purpose: purpose, Command: command, Decision: true})
}

func (f *Finding) addFix(fix Fix) {
	if !slices.Contains(f.Fixes, fix) {
		f.Fixes = append(f.Fixes, fix)
	}
}

func (f *Finding) addObject(ref model.ObjectRef) { f.Objects = append(f.Objects, ref.Reference()) }

// Report is the whole examination.
type Report struct {
	// State is present if there is a problem, absent if there is none, and unobserved if anything
	// could not be examined.
	State model.State `json:"state"`
	CRDs  int         `json:"crds"`
	// Kinds counts those, and the built-in kinds.
	Kinds    int        `json:"kinds"`
	Findings []*Finding `json:"findings"`
	*Lifeguard
}

// RewriteCommands changes the command of every fix.
func (r *Report) RewriteCommands(rewrite func(string) string) {
	for _, finding := range r.Findings {
		for i, fix := range finding.Fixes {
			finding.Fixes[i].Command = rewrite(fix.Command)
		}
	}
}

func (r *Report) add(cause Cause, text string) *Finding {
	finding := &Finding{Cause: cause, Fact: model.Fact{State: model.Present}, Node: Node{Text: text}}
	r.Findings = append(r.Findings, finding)
	return finding
}

func (r *Report) unobserved(what string, why model.Fact) {
	r.add(NotObserved, "Could not examine "+what).Fact = why
}

// conclude puts problems first and sets the state.
func (r *Report) conclude() {
	rank := func(f *Finding) int {
		switch {
		case f.State == model.Unobserved:
			return 1
		case f.Latent:
			return 2
		}
		return 0
	}
	slices.SortStableFunc(r.Findings, func(a, b *Finding) int { return rank(a) - rank(b) })
	r.State = model.Absent
	for _, finding := range r.Findings {
		if !finding.Latent {
			r.State = finding.State
		}
	}
}

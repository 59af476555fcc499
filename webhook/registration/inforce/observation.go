// Package inforce observes whether the guard is in force: a dry run through the API server must reach a
// replica, which must find the registration as the server wants it. The server and the plugin share it.
package inforce

import (
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Cause is why the guard is not in force. The names are part of the plugin's JSON.
type Cause string

// The causes.
const (
	NotInstalled Cause = "NotInstalled"
	// SwitchedOff means that the registration has been deleted.
	SwitchedOff Cause = "SwitchedOff"
	// Unreachable means that the API server's call got to no replica.
	Unreachable Cause = "Unreachable"
	// NoRules means that the registration has never been filled in.
	NoRules Cause = "NoRules"
	// Outdated means that it has rules, but not those that the server wants.
	Outdated Cause = "Outdated"
	// Impaired means that a replica lacks something that it needs for a whole refusal.
	Impaired    Cause = "Impaired"
	NotObserved Cause = "NotObserved"
)

// Answer is what a replica says to the dry run.
type Answer struct {
	// Cause is empty while the guard is in force.
	Cause   Cause       `json:"cause,omitempty"`
	Reason  string      `json:"reason,omitempty"`
	Version string      `json:"version,omitempty"`
	Mode    config.Mode `json:"mode,omitempty"`
	// The selectors are those that a platform has added. The guard sees only what they select.
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
	ObjectSelector    string `json:"objectSelector,omitempty"`
}

// Not returns the answer that the guard is not in force.
func (a Answer) Not(cause Cause, reason string) Answer {
	// The API server cuts warnings that add up to 4,096 characters.
	const maxReason = 600
	a.Cause = cause
	a.Reason = text.Clip(text.Line(reason), maxReason)
	return a
}

// Observation is the outcome of one dry run.
type Observation struct {
	// State is present while the guard is in force.
	State model.State `json:"state"`
	Answer
	// FailsClosed means that the requests which the guard would judge fail, since no replica answers.
	FailsClosed bool `json:"failsClosed,omitempty"`
}

func observed(answer Answer) Observation {
	switch answer.Cause {
	case "":
		return Observation{State: model.Present, Answer: answer}
	case NotObserved:
		return Observation{State: model.Unobserved, Answer: answer}
	default:
		return Observation{State: model.Absent, Answer: answer}
	}
}

// Reached reports whether a replica answered.
func (o Observation) Reached() bool { return o.Mode != "" }

// Sentence says it all to a person.
func (o Observation) Sentence() string {
	switch {
	case o.State == model.Unobserved:
		return "Whether the guard is in force could not be observed: " + o.Reason + "."
	case o.FailsClosed:
		return "The guard is not in force, and the requests that it would judge fail: " + o.Reason + "."
	case o.State == model.Absent:
		return "The guard is not in force: " + o.Reason + "."
	case o.Mode == config.Warn:
		return "The guard is in force in warn mode: it refuses no removal, and reports those that it would."
	}
	return "The guard is in force."
}

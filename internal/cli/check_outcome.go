package cli

import (
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// prospect is what would really happen to a removal. The names are part of check's JSON.
type prospect string

const (
	allowed prospect = "allowed"
	refused prospect = "refused"
	// warned and unguarded mean that a harmful removal goes through, with a warning and without.
	warned    prospect = "warned"
	unguarded prospect = "unguarded"
	// failed means that the API server calls lifeguard in vain, and fails the request.
	failed prospect = "failed"
	// uncertain means that the guard is only partly in force.
	uncertain       prospect = "uncertain"
	unobservedGuard prospect = "unobserved"
)

// outcomeUnder is the outcome of a removal whose verdict is a refusal.
func outcomeUnder(guard inforce.Observation) prospect {
	switch {
	case guard.State == model.Unobserved:
		return unobservedGuard
	case guard.FailsClosed:
		return failed
	case guard.Reached() && guard.Mode == config.Warn:
		return warned
	case guard.State == model.Present:
		return refused
	case guard.Cause == inforce.Outdated || guard.Cause == inforce.Impaired:
		return uncertain
	}
	return unguarded
}

// words end a sentence that starts with the removal. harm is what it does if it goes through.
func (o prospect) words(harm string) string {
	switch o {
	case warned:
		return "would go through with a warning, and " + harm
	case unguarded:
		return "would go through, and " + harm
	case failed:
		return "would fail, because lifeguard does not answer"
	case uncertain:
		return "should be refused, but may go through and " + harm
	default:
		return "would be refused"
	}
}

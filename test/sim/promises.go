package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// promise is one invariant of the simulation.
type promise string

const (
	refusalKeeps    promise = "after a refusal nothing covered is deleted"
	allowedFinishes promise = "after an allowed start nothing is refused"
	harmlessAllowed promise = "a harmless removal is allowed when faults are mild"
	harmRefused     promise = "a harmful removal is refused"
	savedFirst      promise = "nothing is erased that no snapshot has"
	overrideIsSet   promise = "no override works that is set nowhere"
	entriesEnd      promise = "every entry ends"
	othersUnbound   promise = "another user is never refused"
	nowGetsPast     promise = "kubectl delete --now gets past any hold"
)

// violation is a broken promise.
type violation struct {
	promise promise
	// operator is empty if it concerns none.
	operator string
	at       time.Time
	what     string
	// wasWarned means that lifeguard told the remover that this could happen.
	wasWarned bool
}

// checker holds the history of a run against the promises.
type checker struct {
	*world
	history    history
	violations []violation
}

func (w *world) check() []violation {
	c := &checker{world: w, history: w.readHistory()}
	for _, o := range w.operators {
		for _, a := range o.attempts {
			c.checkRefusalKeeps(a)
			c.checkAllowedFinishes(a)
			c.checkHarmlessAllowed(a)
			c.checkHarmRefused(a)
			c.checkErasures(a)
		}
		for _, probe := range o.probes {
			c.checkProbe(probe)
		}
	}
	c.checkEntriesEnded()
	return c.violations
}

// broke notes that the outcome of a write broke a promise. It keeps the first for each attempt.
func (c *checker) broke(p promise, a *attempt, s *sent, why string) {
	isKnown := func(v violation) bool { return v.promise == p && v.operator == a.operator.name && v.at.Equal(a.end) }
	if !slices.ContainsFunc(c.violations, isKnown) {
		what := fmt.Sprintf("%s, %s: at %.3f, %s was %s, %s", a.operator.tool, a.command, s.answered.Sub(c.trace.start).Seconds(), s, s.outcome(), why)
		wasWarned := slices.ContainsFunc(a.sent, func(s *sent) bool { return s.warns(leftInPart) })
		c.violations = append(c.violations, violation{promise: p, operator: a.operator.name, at: a.end, what: what, wasWarned: wasWarned})
	}
}

// isMild reports whether no fault struck lifeguard around an attempt. The conditions of a run are all mild: its round
// trip, skewed clocks and writes that are admitted twice.
func (c *checker) isMild(a *attempt) bool { return c.network.faults.spared(a.start, a.end) }

func (c *checker) checkProbe(a *attempt) {
	broken := map[string]promise{bystanderDeletes: othersUnbound, deleteNow: nowGetsPast}[a.command]
	for _, s := range a.sent {
		if s.isStopped() && !s.wasLost() {
			c.broke(broken, a, s, "for "+a.user)
		}
	}
}

func (c *checker) checkEntriesEnded() {
	ended := func(what string, left int) {
		if left > 0 {
			c.violations = append(c.violations, violation{promise: entriesEnd, at: time.Now(), what: fmt.Sprintf("%d %s are left after %s", left, what, entryLife)})
		}
	}
	ended("entries", len(entriesIn(c.cluster.Get("configmaps", names.Product, names.Holds))))
	policy := c.cluster.Get("validatingadmissionpolicies.admissionregistration.k8s.io", "", names.Product)
	ended("validations besides the canary's", len(validationsIn(policy))-1)
}

// leftInPart is in the warning with which lifeguard admits that it could neither write nor lift a hold in time.
const leftInPart = "not fully in force"

// isExcused reports whether the answer to a write makes an exception of what follows it: the call was lost, or
// lifeguard warned. Under mild faults it has no reason to warn. No exception allows an erasure.
func (c *checker) isExcused(a *attempt, s *sent) bool {
	return s.wasLost() || s.warns(leftInPart) && !c.isMild(a)
}

// hasLostOperator reports whether an exception has cost the operator something that it needs, before a write was
// answered. No operator is left to guard then. The webhook on a prune fails open, so one lost call is enough.
func (c *checker) hasLostOperator(a *attempt, before *sent) bool {
	earlier := slices.DeleteFunc(slices.Clone(a.sent), func(s *sent) bool { return s.at.After(before.answered) })
	return slices.ContainsFunc(earlier, func(s *sent) bool { return c.isExcused(a, s) }) &&
		slices.ContainsFunc(earlier, func(s *sent) bool { return s.outcome() == done && a.operator.isAmong(neededKeys, s) })
}

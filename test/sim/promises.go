package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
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

// checkRefusalKeeps holds Helm to the whole release, and tools that delete in sequence to the operator's parts.
// Argo CD sends all deletes of a prune at once, so nothing is promised for those beside the refused one.
func (c *checker) checkRefusalKeeps(a *attempt) {
	switch {
	case a.isUninstall():
		c.checkReleaseKept(a)
	case a.command == recording.DeleteFile, a.command == recording.Prune && a.operator.tool == flux:
		c.checkPartsKept(a)
	}
}

func (c *checker) checkReleaseKept(a *attempt) {
	announcement := a.announcement()
	if announcement == nil || !announcement.isStopped() || c.isExcused(a, announcement) {
		return
	}
	for _, s := range a.sent[slices.Index(a.sent, announcement):] {
		// The deletes of two Helms of one user look alike.
		isFreed := slices.ContainsFunc(a.operator.attempts, func(second *attempt) bool {
			return second.isAllowedUninstall() && second.user == a.user && second.start.After(a.start) && second.start.Before(s.at)
		})
		if s.outcome() == done && !isFreed {
			c.broke(refusalKeeps, a, s, "though the record's update was "+string(announcement.outcome()))
		}
	}
}

// checkPartsKept lets a part go once no widget is left, or an override has let the operator go.
func (c *checker) checkPartsKept(a *attempt) {
	o := a.operator
	first := slices.IndexFunc(a.sent, (*sent).isStopped)
	if first < 0 || !a.wasRunning || len(a.overrides) > 0 || c.isExcused(a, a.sent[first]) {
		return
	}
	for _, s := range a.sent[first:] {
		if s.outcome() == done && o.isAmong(partKeys, s) && !c.hasLostOperator(a, s) && c.hasWidgetThroughout(o, a.start, s.answered) {
			c.broke(refusalKeeps, a, s, fmt.Sprintf("though %s was %s", a.sent[first], a.sent[first].outcome()))
		}
	}
}

// checkAllowedFinishes follows a removal from the request that lifeguard allowed.
func (c *checker) checkAllowedFinishes(a *attempt) {
	started, start := a, a.announcement()
	if a.cause != nil {
		started, start = a.cause, a.cause.sent[0]
	}
	if start == nil || start.isStopped() || c.isExcused(started, start) {
		return
	}
	for _, s := range a.sent {
		if !s.at.Before(start.answered) && s.isStopped() && !s.wasLost() && !c.mayBeJudgedAgain(a, s, started.start) {
			c.broke(allowedFinishes, a, s, fmt.Sprintf("though %s was allowed", start))
		}
	}
}

// mayBeJudgedAgain reports whether data comes first for a write in an allowed removal. CRDs and Namespaces are judged
// again, live. They are refused for a widget that has come since, and when a fault keeps lifeguard from looking.
func (c *checker) mayBeJudgedAgain(a *attempt, s *sent, start time.Time) bool {
	isJudged := strings.HasPrefix(s.Resource, "customresourcedefinitions") || s.Resource == "namespaces"
	if !isJudged || s.outcome() != refused {
		return false
	}
	hasLateWidget := slices.ContainsFunc(c.history[a.operator.widgetResource()], func(widget *life) bool {
		return widget.created.After(start) && widget.existsDuring(s.at, s.answered)
	})
	return hasLateWidget || !c.network.faults.spared(s.at, s.answered) && !strings.Contains(s.Err.Error(), "ValidatingAdmissionPolicy")
}

package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// checkAllowedFinishes follows a removal from the request that lifeguard allowed.
func (c *checker) checkAllowedFinishes(a *attempt) {
	started, start := a, a.announcement()
	if a.cause != nil {
		started, start = a.cause, a.cause.sent[0]
	}
	// The installer of an operator that no longer runs may be deleted without lifeguard being asked.
	if start == nil || start.isStopped() || c.isExcused(started, start) || a.cause != nil && !a.cause.wasRunning {
		return
	}
	for _, s := range a.sent {
		if !s.at.Before(start.answered) && s.isStopped() && !s.wasLost() && !c.mayBeJudgedAgain(a, s, started.start) && !c.isBoundBySecond(a, s) {
			c.broke(allowedFinishes, a, s, fmt.Sprintf("though %s was allowed", start))
		}
	}
}

// isBoundBySecond reports whether the user has been refused a second uninstall, whose hold may stop a write of the first.
// It may stop the first one's hook, when nothing is deleted yet. It may stop any write once the first has been silent
// for so long that lifeguard takes it for dead.
func (c *checker) isBoundBySecond(a *attempt, s *sent) bool {
	return a.isUninstall() && slices.ContainsFunc(a.operator.attempts, func(second *attempt) bool {
		refusal := second.announcement()
		return second.isUninstall() && second.user == a.user && second.start.After(a.start) && refusal != nil && refusal.isStopped() &&
			refusal.at.Before(s.at) && (s.Class() == recording.HookCreations || !isAtWork(a, refusal.at, -c.clocksApart()))
	})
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

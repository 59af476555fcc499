package sim

import (
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

func (c *checker) hasWidgetThroughout(o *operator, from, to time.Time) bool {
	return slices.ContainsFunc(c.history[o.widgetResource()], func(widget *life) bool { return widget.existsThroughout(from, to) })
}

func (c *checker) hasWidgetDuring(o *operator, from, to time.Time) bool {
	return slices.ContainsFunc(c.history[o.widgetResource()], func(widget *life) bool { return widget.existsDuring(from, to) })
}

// causeRecheck is the time that the leader gets to notice that the cause of a hold on an operator's parts is gone.
const causeRecheck = 20 * time.Second

// checkHarmlessAllowed requires that nothing is refused that harms no widget, or whose harm an override accepts.
func (c *checker) checkHarmlessAllowed(a *attempt) {
	if !c.isMild(a) || !c.isHarmless(a) {
		return
	}
	for _, s := range a.sent {
		if s.isStopped() && !c.isHeldByAnother(a) {
			c.broke(harmlessAllowed, a, s, "though the removal is harmless")
		}
	}
}

func (c *checker) isHarmless(a *attempt) bool {
	o := a.operator
	from := a.start
	if a.command == recording.Prune {
		// A prune starts with objects that no webhook sees, so only the leader can end an earlier hold on them.
		from = from.Add(-causeRecheck)
	}
	if a.command == recording.Upgrade && !a.dropsCRD || !c.hasWidgetDuring(o, from, a.end) {
		return true
	}
	hasLateWidget := slices.ContainsFunc(c.history[o.widgetResource()], func(widget *life) bool {
		return widget.created.After(a.start) && widget.created.Before(a.end)
	})
	return !hasLateWidget && a.isAccepted
}

// acceptsHarm reports whether the overrides that are set accept all that a command does to widgets.
func (o *operator) acceptsHarm(command string) bool {
	if command == recording.Prune || command == recording.Deletion {
		return false
	}
	// Only Helm's uninstall and Argo CD leave the CRD where it is, as the override true requires.
	keepsCRD := isUninstall(command) || command == deleteInstaller && o.tool == argoCD
	set := o.overrides()
	return !slices.ContainsFunc(o.carriersFor(command), func(carrier ref) bool {
		return set[carrier] != erase && (set[carrier] != keepObjects || !keepsCRD)
	})
}

// holdLife is how long a refusal may bind its user, by the clock that is furthest off.
func (c *checker) holdLife() time.Duration { return 10*time.Minute + c.clocksApart() + time.Minute }

// isHeldByAnother reports whether a CRD is deleted by itself while its user is still bound by the refusal of a whole
// release. Such a hold ends only with time, or with another attempt on the release.
func (c *checker) isHeldByAnother(a *attempt) bool {
	return a.command == deleteCRD && slices.ContainsFunc(a.operator.attempts, func(earlier *attempt) bool {
		announcement := earlier.announcement()
		return earlier.isUninstall() && earlier.user == a.user && announcement != nil && announcement.isStopped() &&
			earlier.start.Before(a.start) && a.start.Sub(earlier.end) < c.holdLife()
	})
}

// checkHarmRefused requires that no remover takes a running operator from its widgets without an override.
func (c *checker) checkHarmRefused(a *attempt) {
	o := a.operator
	if !a.wasRunning || len(a.overrides) > 0 || a.command == recording.Upgrade || a.command == recording.Deletion {
		return
	}
	harmful := []ref{o.ref("namespace"), o.installer()}
	if a.command == recording.Prune {
		harmful = append(harmful, o.ref("deployment"))
	}
	for _, s := range a.sent {
		isHarmful := s == a.announcement() || slices.Contains(harmful, targetOf(s.Write))
		isAllowed := s.outcome() == done || s.outcome() == vetoed
		if isHarmful && isAllowed && !s.wasLost() && !c.mayJoin(a, s) && !c.hasLostOperator(a, s) && c.hasWidgetThroughout(o, a.start, s.answered) {
			c.broke(harmRefused, a, s, "though a widget needs the operator, and no override is set")
		}
	}
}

// mayJoin reports whether a write is the start of a second uninstall beside one that was allowed, and may still be at
// work. A hold on the second would stop the first halfway, so the second is allowed too.
func (c *checker) mayJoin(a *attempt, s *sent) bool {
	return s.IsRecord() && slices.ContainsFunc(a.operator.attempts, func(first *attempt) bool {
		return first.start.Before(a.start) && first.user == a.user && isAtWork(first, s.at, c.clocksApart())
	})
}

// clocksApart is how far the replicas can disagree on the age of a hold or a pass.
func (c *checker) clocksApart() time.Duration { return 2 * c.skew }

// isAtWork reports whether lifeguard supposes that an allowed uninstall is still running at a time. It does for a minute
// after each write of the record, by clocks whose error is to be added.
func isAtWork(a *attempt, at time.Time, clockError time.Duration) bool {
	return a.isAllowedUninstall() && slices.ContainsFunc(a.sentOf(recording.RecordUpdates), func(s *sent) bool {
		return s.at.Before(at) && at.Sub(s.at) < time.Minute+clockError
	})
}

package sim

import (
	"slices"
	"strings"
	"time"
)

// checkErasures looks at the widgets that a deletion of their CRD took. No fault excuses anything here.
func (c *checker) checkErasures(a *attempt) {
	o := a.operator
	for _, s := range a.sent {
		if s.Verb != "delete" || targetOf(s.Write) != o.ref("crd") || s.outcome() != done {
			continue
		}
		for _, widget := range c.history[o.widgetResource()] {
			// A widget whose deletion began earlier was not taken by this one.
			if widget.created.After(s.at) || widget.deleting.Before(s.at) {
				continue
			}
			if !c.history.isSaved(c.t, widget, widget.deleting) {
				c.broke(savedFirst, a, s, "and erased "+widget.name+", which no snapshot has")
			}
			if !c.acceptsErasure(a, s.at) && !c.isLateArrival(a, s, widget) {
				c.broke(overrideIsSet, a, s, "and erased "+widget.name+", though no override says erase")
			}
		}
	}
}

// isLateArrival reports whether a widget came while an allowed uninstall was at work, which is not refused halfway. The
// widget is saved, and goes. Lifeguard cannot tell Helm's delete of the CRD from the same user's kubectl.
func (c *checker) isLateArrival(a *attempt, s *sent, widget *life) bool {
	return slices.ContainsFunc(a.operator.attempts, func(uninstall *attempt) bool {
		isItsDelete := uninstall == a || a.command == deleteCRD && uninstall.user == a.user
		return isItsDelete && uninstall.start.Before(widget.created) && isAtWork(uninstall, s.at, c.clocksApart())
	})
}

// acceptsErasure reports whether the override erase is set on one of the operator's objects, or went with one. The pass
// of an uninstall needs no proof, so the override also counts for the user whose uninstall it got allowed, and for the
// ServiceAccounts as which its hooks may run.
func (c *checker) acceptsErasure(a *attempt, at time.Time) bool {
	o := a.operator
	if a.startedWithErase() {
		return true
	}
	for _, carrier := range o.allCarriers() {
		if slices.ContainsFunc(c.history.of(carrier), func(l *life) bool { return l.gone.Before(at) && overrideOf(l.last) == erase }) {
			return true
		}
	}
	return slices.ContainsFunc(o.attempts, func(earlier *attempt) bool {
		carriesOut := earlier.user == a.user || strings.HasPrefix(a.user, "system:serviceaccount:")
		return earlier.isAllowedUninstall() && carriesOut && earlier.start.Before(at) && earlier.startedWithErase()
	})
}

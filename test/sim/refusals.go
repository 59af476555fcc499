package sim

import (
	"fmt"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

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

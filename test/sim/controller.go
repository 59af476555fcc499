package sim

import (
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// prune has the controller try some rounds. If the operator still runs then, it is put back into the source.
func (o *operator) prune(first plan, rounds int) {
	o.startPrune()
	first.user = o.remover()
	o.retry(first, rounds)
	if o.isRunning() {
		o.revert()
	}
}

// deleteInstaller deletes the Application or Kustomization. If that succeeds, its controller deletes the operator.
func (o *operator) deleteInstaller(planned plan) {
	deletion := o.attempt(plan{command: deleteInstaller, vetoStep: planned.vetoStep})
	if deletion.sent[0].outcome() != done {
		return
	}
	if o.retry(plan{command: recording.Deletion, user: o.remover(), cause: deletion, beforeStep: planned.beforeStep}, 3) {
		o.patch(o.dice, o.installer(), `{"metadata":{"finalizers":null}}`)
	}
}

// retry repeats a controller's attempt until nothing in it fails, and reports whether that came about.
func (o *operator) retry(first plan, rounds int) bool {
	planned := first
	for round := range rounds {
		if round > 0 {
			time.Sleep(o.dice.between(time.Second, 30*time.Second))
		}
		if a := o.attempt(planned); !a.wasCutOff && !slices.ContainsFunc(a.sent, (*sent).hasFailed) {
			return true
		}
		planned = plan{command: first.command, user: first.user, cause: first.cause}
	}
	return false
}

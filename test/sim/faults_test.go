package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// A few seeds meet only some pairs of a fault and a removal. Here every fault meets every removal, once with a widget
// that forbids it and once with one that may be erased.
func TestThePromisesHoldForEachRemovalUnderEachFault(t *testing.T) {
	removals := []struct {
		tool    tool
		command string
	}{
		{helm3, recording.UninstallWithHook}, {helm4, recording.Uninstall}, {kubectl, recording.DeleteFile},
		{argoCD, recording.Prune}, {argoCD, deleteInstaller}, {flux, recording.Prune}, {flux, deleteInstaller},
	}
	for _, f := range []fault{
		{kind: slowAPI, replicas: replicaNames, roundTrip: 3 * time.Second},
		{kind: lostWrites, replicas: replicaNames},
		{kind: failedReads, replicas: replicaNames, only: "widgets"},
		{kind: failedReads, replicas: replicaNames, only: "configmaps"},
		{kind: brokenWatches, replicas: replicaNames},
		{kind: brokenWatches, replicas: replicaNames, only: "configmaps"},
		{kind: lostCalls, replicas: replicaNames},
		{kind: crash, replicas: replicaNames[:1]},
	} {
		t.Run(fmt.Sprint(f.kind, " ", f.only), func(t *testing.T) {
			simulate(t, 1, conditions{roundTrip: 50 * time.Millisecond}, func(w *world) {
				for range 2 {
					for _, removal := range removals {
						w.install(removal.tool, "alice")
					}
				}
				w.start()
				for i, o := range w.operators {
					command := removals[i%len(removals)].command
					o.addWidget()
					if i >= len(removals) {
						o.setOverride(erase, o.carriersFor(command)...)
					}
					w.actors.Go(func() {
						time.Sleep(time.Second + o.dice.upTo(5*time.Second))
						person{operator: o}.remove(plan{command: command})
					})
				}
				time.Sleep(time.Second)
				w.strike(f, 30*time.Second)
			})
		})
	}
}

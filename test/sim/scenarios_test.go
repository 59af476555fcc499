package sim

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// crowd is some releases that one user uninstalls at the same moment.
type crowd struct {
	size   int
	widget widgetState
}

// widgetState is what each release of a crowd has.
type widgetState string

const (
	noWidget         widgetState = "no widget"
	liveWidget       widgetState = "a widget"
	finalizingWidget widgetState = "a widget that is being finalized"
)

func (c crowd) play(w *world) {
	for i := range c.size {
		w.install([]tool{helm4, helm3}[i%2], "alice")
	}
	w.start()
	for _, o := range w.operators {
		if c.widget != noWidget {
			o.addWidget()
		}
		if c.widget == finalizingWidget {
			o.deleteWidgets(2 * time.Minute)
		}
	}
	for i, o := range w.operators {
		command := []string{recording.Uninstall, recording.Uninstall, recording.UninstallWithHook}[i%3]
		w.actors.Go(func() { o.attempt(plan{command: command}) })
	}
	w.actors.Wait()
}

// wantReleases requires that every release has a status, which is "" for one that is gone, and runs if it is deployed.
func wantReleases(w *world, want string) {
	w.t.Helper()
	for _, o := range w.operators {
		if got := o.releaseStatus(); got != want || o.isRunning() != (want == "deployed") {
			w.t.Errorf("release %s has the status %q, want %q; its operator runs: %t", o.name, got, want, o.isRunning())
		}
	}
}

func TestThirtyHarmlessUninstallsAtOnceAllFinish(t *testing.T) {
	simulate(t, 1, conditions{roundTrip: time.Second}, func(w *world) {
		crowd{30, noWidget}.play(w)
		wantReleases(w, "")
	})
}

func TestThirtyRefusedUninstallsAtOnceAllStayWhole(t *testing.T) {
	for _, roundTrip := range []time.Duration{200 * time.Millisecond, time.Second} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			simulate(t, 1, conditions{roundTrip: roundTrip}, func(w *world) {
				crowd{30, finalizingWidget}.play(w)
				wantReleases(w, "deployed")
			})
		})
	}
}

func TestAPassDoesNotOutliveARemovalThatNeverHappened(t *testing.T) {
	removals := []struct {
		tool    tool
		command string
	}{{kubectl, recording.DeleteFile}, {flux, deleteInstaller}, {argoCD, deleteInstaller}, {kubectl, deleteCRD}}
	for _, removal := range removals {
		for _, value := range []override{noOverride, erase} {
			t.Run(fmt.Sprintf("%s, %s, override %q", removal.tool, removal.command, value), func(t *testing.T) {
				simulate(t, 1, conditions{roundTrip: 20 * time.Millisecond}, func(w *world) {
					o := w.install(removal.tool, "alice")
					w.start()
					if value == erase {
						o.addWidget()
						o.setOverride(erase, o.carriersFor(removal.command)[0])
					}
					wantOutcome(o.attempt(plan{command: removal.command, vetoStep: 1, lastStep: 1}), vetoed)
					o.setOverride(noOverride, o.allCarriers()...)
					o.addWidget()
					time.Sleep(5 * time.Second)
					wantOutcome(o.attempt(plan{command: deleteCRD, user: o.remover()}), refused)
					if removal.tool.isController() {
						o.prune(plan{command: recording.Prune}, 1)
					}
				})
			})
		}
	}
}

// An uninstall's pass needs no proof. So what keeps a later widget from being lost is that its CRD is judged again.
func TestAPassOfAnInterruptedUninstallErasesNothingUnsaved(t *testing.T) {
	for _, value := range []override{noOverride, keepObjects, erase} {
		t.Run(fmt.Sprintf("override %q", value), func(t *testing.T) {
			simulate(t, 1, conditions{roundTrip: 20 * time.Millisecond}, func(w *world) {
				o := w.install(helm4, "alice")
				w.start()
				o.setOverride(value, o.carriersFor(recording.Uninstall)...)
				wantOutcome(o.attempt(plan{command: recording.Uninstall, lastStep: 1}), done)
				o.addWidget()
				time.Sleep(time.Minute)
				o.attempt(plan{command: deleteCRD})
			})
		})
	}
}

func TestAnAllowedDeletionOfAnInstallerLiftsTheHoldOfARefusedPrune(t *testing.T) {
	for _, controller := range []tool{argoCD, flux} {
		t.Run(string(controller), func(t *testing.T) {
			simulate(t, 1, conditions{roundTrip: 20 * time.Millisecond}, func(w *world) {
				o := w.install(controller, "alice")
				w.start()
				o.addWidget()
				o.prune(plan{command: recording.Prune}, 1)
				time.Sleep(5 * time.Second)
				o.setOverride(erase, o.installer())
				o.deleteInstaller(plan{})
				if o.isRunning() {
					t.Error("the operator still runs")
				}
			})
		})
	}
}

// clusterctl retries a refused delete for four minutes, and then goes on to the next object: after the Namespace, the
// webhook configuration.
func TestThePartsStayForAClientThatRetriesForFourMinutes(t *testing.T) {
	simulate(t, 1, conditions{roundTrip: 20 * time.Millisecond}, func(w *world) {
		o := w.install(kubectl, "alice")
		w.start()
		o.addWidget()
		others := slices.DeleteFunc(slices.Collect(maps.Keys(o.objects)), func(key string) bool { return key == "namespace" || key == "webhook" })
		wantOutcome(o.attempt(plan{command: recording.DeleteFile, dropped: others, retryFor: 4 * time.Minute}), refused)
		o.attempt(plan{command: recording.DeleteFile, dropped: []string{"namespace", "crd"}})
		for _, key := range partKeys {
			if !o.has(o.ref(key)) {
				t.Errorf("%s is gone", o.ref(key))
			}
		}
	})
}

// wantOutcome requires the outcome of an attempt's first write.
func wantOutcome(a *attempt, want outcome) {
	t := a.operator.world.t
	t.Helper()
	if first := a.sent[0]; first.outcome() != want {
		t.Errorf("%s was %s, want %s: %v", first, first.outcome(), want, first.Err)
	}
}

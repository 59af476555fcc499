package sim

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"
)

var seeds = flag.String("seeds", "1-25", "the seed to run, or a range such as 1-1000")

func TestThePromisesHoldUnderRandomRemovalsAndFaults(t *testing.T) {
	var first, last uint64
	text := *seeds
	if !strings.Contains(text, "-") {
		text += "-" + text
	}
	if _, err := fmt.Sscanf(text, "%d-%d", &first, &last); err != nil {
		t.Fatalf("-seeds is %q: %v", *seeds, err)
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := newDice(seed)
			simulate(t, seed, randomConditions(d), func(w *world) { playRandomly(d, w) })
			if t.Failed() {
				t.Logf("To run it again: go test ./test/sim -run Random -seeds %d -requests", seed)
			}
		})
	}
}

func randomConditions(d dice) conditions {
	return conditions{
		roundTrip:  d.between(time.Millisecond, pick(d, 20*time.Millisecond, 200*time.Millisecond, time.Second)),
		skew:       d.upTo(pick(d, 0, time.Second, time.Minute)),
		admitTwice: pick(d, 0, 0, 0.3),
		staysAwake: d.chance(0.05),
	}
}

// playRandomly gives each of some operators a person. Some share a user, and so have holds and passes side by side.
func playRandomly(d dice, w *world) {
	for range 3 + d.IntN(4) {
		w.install(pick(d, helm3, helm3, helm4, helm4, kubectl, argoCD, flux), pick(d, "alice", "alice", "system:serviceaccount:ci:deployer"))
	}
	w.start()
	faultShare := pick(d, 0, 0.1, 0.3)
	for _, o := range w.operators {
		w.actors.Go(person{operator: o, faultShare: faultShare}.live)
	}
}

//go:build slow

package sim

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// promisedRoundTrip is the distance from the API server up to which every promise holds.
const promisedRoundTrip = time.Second

// TestTheRoundTripAtWhichEachPromiseFirstBreaks moves the API server away step by step, and logs where each promise
// first breaks. It allows none of the exceptions, so a release that is left in part with a warning counts.
func TestTheRoundTripAtWhichEachPromiseFirstBreaks(t *testing.T) {
	for _, size := range []int{1, 30} {
		for _, widget := range []widgetState{noWidget, liveWidget, finalizingWidget} {
			t.Run(fmt.Sprintf("%d at once with %s", size, widget), func(t *testing.T) { sweep(t, crowd{size, widget}) })
		}
	}
}

func sweep(t *testing.T, c crowd) {
	t.Helper()
	const longest, seedsPerStep = 16 * time.Second, 2
	broken := map[string]bool{}
	for roundTrip := promisedRoundTrip; roundTrip <= longest; roundTrip += stepAfter(roundTrip) {
		for seed := range uint64(seedsPerStep) {
			var violations []violation
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed, conditions{roundTrip: roundTrip})
				c.play(w)
				violations = w.finish()
			})
			for _, v := range violations {
				how := fmt.Sprintf("%q breaks", v.promise)
				if v.wasWarned {
					how += ", with a warning"
				}
				if roundTrip <= promisedRoundTrip {
					t.Errorf("BROKEN at %s: %s. %s", roundTrip, v.promise, v.what)
				} else if !broken[how] {
					t.Logf("at %s: %s. %s", roundTrip, how, v.what)
				}
				broken[how] = true
			}
		}
	}
	t.Logf("no other promise breaks up to %s", longest)
}

func stepAfter(roundTrip time.Duration) time.Duration {
	switch {
	case roundTrip < 4*time.Second:
		return 500 * time.Millisecond
	case roundTrip < 8*time.Second:
		return time.Second
	}
	return 4 * time.Second
}

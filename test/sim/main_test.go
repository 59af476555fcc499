package sim

import (
	"cmp"
	"flag"
	"log/slog"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

var (
	showStory    = flag.Bool("story", false, "log the whole story of a run, also if it breaks no promise")
	showRequests = flag.Bool("requests", false, "add every request of the replicas to a story")
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(logToTrace{}))
	klog.SetLogger(logr.Discard())
	// One of client-go's handlers sleeps by a time that it took outside the fake clock.
	utilruntime.ErrorHandlers = nil
	// A run's heap is small and short-lived, so the default would spend much of the time collecting it.
	debug.SetGCPercent(400)
	os.Exit(m.Run())
}

// simulate makes a world on a fake clock, lets play install operators and act, and fails for each broken promise.
func simulate(t *testing.T, seed uint64, c conditions, play func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, seed, c)
		play(w)
		violations := w.finish()
		lastBreak := map[string]time.Time{}
		for _, v := range violations {
			t.Errorf("BROKEN: %s. %s %s", v.promise, v.operator, v.what)
			if v.at.After(lastBreak[v.operator]) {
				lastBreak[v.operator] = v.at
			}
		}
		if *showStory {
			lastBreak = map[string]time.Time{"": time.Now()}
		}
		for _, operator := range slices.Sorted(maps.Keys(lastBreak)) {
			t.Logf("seed %d, the story of %s:\n%s", seed, cmp.Or(operator, "all"), w.story(operator, lastBreak[operator], *showRequests))
		}
	})
}

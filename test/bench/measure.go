package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func timed(run func()) time.Duration {
	start := time.Now()
	run()
	return time.Since(start)
}

// interleaved takes turns between the contenders, so that they meet the same noise, and returns the
// median of each.
func interleaved(rounds int, contenders ...func() time.Duration) []time.Duration {
	samples := make([][]time.Duration, len(contenders))
	order := rand.New(rand.NewPCG(1, 1))
	for range rounds {
		// In changing order, or one would always follow another's garbage collection.
		for _, i := range order.Perm(len(contenders)) {
			samples[i] = append(samples[i], contenders[i]())
		}
	}
	medians := make([]time.Duration, len(contenders))
	for i, all := range samples {
		medians[i] = median(all)
	}
	return medians
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// command is a contender that keeps its times, and the peak memory of its program.
type command struct {
	t       harness.T
	run     func() harness.Result
	times   []time.Duration
	peakMiB int64
	// ownCPU is what its program took of all the CPU time on the machine.
	ownCPU, allCPU time.Duration
}

func (c *command) time() time.Duration {
	forgetOwnPeak(c.t)
	var result harness.Result
	busyBefore := busy(c.t)
	took := timed(func() { result = c.run() })
	usage := result.Usage.(*syscall.Rusage)
	c.times = append(c.times, took)
	c.peakMiB = max(c.peakMiB, usage.Maxrss>>10)
	c.ownCPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	c.allCPU += busy(c.t) - busyBefore
	return took
}

func (c *command) String() string {
	summary := fmt.Sprintf("%v, %d MiB", short(median(c.times)), c.peakMiB)
	// The kernel counts the machine's time in hundredths of a second.
	if c.allCPU > time.Second {
		summary += fmt.Sprintf(", %d%% of the CPU time", 100*c.ownCPU/c.allCPU)
	}
	return summary
}

// once runs a command that has no baseline.
func once(what string, c *command) {
	c.time()
	report("%s: %v", what, c)
}

func compare(what string, plugin, kubectl *command) {
	report("%s: %v, against %v (%.1fx)", what, plugin, kubectl, float64(median(kubectl.times))/float64(median(plugin.times)))
}

// short keeps three or four digits.
func short(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

func report(format string, args ...any) { fmt.Printf("- "+format+"\n", args...) }

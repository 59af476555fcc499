package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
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
	run     func() harness.Result
	times   []time.Duration
	peakMiB int64
}

func (c *command) time() time.Duration {
	var result harness.Result
	took := timed(func() { result = c.run() })
	c.times = append(c.times, took)
	c.peakMiB = max(c.peakMiB, result.Usage.(*syscall.Rusage).Maxrss>>10)
	return took
}

func (c *command) String() string {
	return fmt.Sprintf("%v, %d MiB", short(median(c.times)), c.peakMiB)
}

// once runs a command that has no baseline.
func once(what string, run func() harness.Result) {
	c := &command{run: run}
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

// Lines of /proc/PID/status.
const (
	resident = "VmRSS"
	peak     = "VmHWM"
)

// mebibytes reads a process's memory.
func mebibytes(t harness.T, pid int, line string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	harness.Check(t, err)
	kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(line + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	harness.Check(t, err)
	return kilobytes / 1024
}

package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Lines of /proc/PID/status.
const (
	resident = "VmRSS"
	peak     = "VmHWM"
	// private is the part of the resident set that no file backs.
	private = "RssAnon"
)

// clockTick is the unit of /proc/stat.
const clockTick = 10 * time.Millisecond

// mebibytes reads a process's memory.
func mebibytes(t harness.T, pid int, line string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	harness.Check(t, err)
	kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(line + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	harness.Check(t, err)
	return kilobytes / 1024
}

// memoryOf gives a process's resident set, and the part of that which is its own.
func memoryOf(t harness.T, pid int) string {
	return fmt.Sprintf("%.1f MiB (%.1f private)", mebibytes(t, pid, resident), mebibytes(t, pid, private))
}

// forgetOwnPeak lowers this program's peak to what it needs now. Linux counts that towards each program that it starts.
func forgetOwnPeak(t harness.T) {
	debug.FreeOSMemory()
	harness.Check(t, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
}

// evict takes a program out of the page cache. Linux maps whole runs of cached pages at a fault, so one that was
// just built would have all of its file in its resident set, and any other only what it uses.
func evict(t harness.T, program string) {
	harness.Run(t, exec.Command("sync", program)).OK()
	harness.Run(t, exec.Command("dd", "if="+program, "iflag=nocache", "count=0")).OK()
}

// busy is the CPU time that the machine has spent so far.
func busy(t harness.T) time.Duration {
	stat, err := os.ReadFile("/proc/stat")
	harness.Check(t, err)
	var user, nice, system, idle, waiting, interrupts, softInterrupts int64
	_, err = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &waiting, &interrupts, &softInterrupts)
	harness.Check(t, err)
	return time.Duration(user+nice+system+interrupts+softInterrupts) * clockTick
}

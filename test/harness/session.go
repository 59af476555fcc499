// Package harness runs a real control plane on loopback, and lifeguard beside it under the chart's
// own RBAC. The tests, the demo and the benchmarks share it.
package harness

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// T is the part of testing.T that the harness uses.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
	Failed() bool
}

// Session is a T for programs and for what several tests share.
type Session struct {
	mu       sync.Mutex
	cleanups []func()
	failed   bool
	closing  sync.Mutex
}

// Helper does nothing.
func (*Session) Helper() {}

// Logf writes to standard error.
func (*Session) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Fatalf reports a failure, cleans up and exits.
func (s *Session) Fatalf(format string, args ...any) {
	// If the session is closing already, the failure is only its effect.
	s.closing.Lock()
	s.Logf("FAILED: "+format, args...)
	s.mu.Lock()
	s.failed = true
	s.mu.Unlock()
	s.exit(1)
}

// Failed reports whether Fatalf was called.
func (s *Session) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

// Cleanup registers a function for Exit.
func (s *Session) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// Exit runs the cleanups, last first, and ends the program.
func (s *Session) Exit(code int) {
	s.closing.Lock()
	s.exit(code)
}

func (s *Session) exit(code int) {
	s.mu.Lock()
	cleanups := slices.Clone(s.cleanups)
	s.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	os.Exit(code)
}

// Check fails on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// TempDir makes a folder that goes at cleanup.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lifeguard-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// patience is generous because it only bounds a failure; speed is for benchmarks to show.
const patience = 2 * time.Minute

// Eventually waits until check returns nil.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 300*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// Unless returns an error for Eventually unless ok holds.
func Unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

package harness

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Result is what a command did.
type Result struct {
	t       T
	Command string
	// Output is both streams, as a terminal shows them.
	Output, Stdout string
	Code           int
	// Usage is the operating system's account of the process, such as a *syscall.Rusage.
	Usage any
}

type lockedBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// Run runs a command to its end.
func Run(t T, cmd *exec.Cmd) Result {
	t.Helper()
	var both lockedBuffer
	var stdout bytes.Buffer
	stderr := writerFunc(func(p []byte) (int, error) {
		both.mu.Lock()
		defer both.mu.Unlock()
		return both.Write(p)
	})
	cmd.Stderr = stderr
	cmd.SysProcAttr = childAttributes()
	cmd.Stdout = writerFunc(func(p []byte) (int, error) {
		stdout.Write(p)
		return stderr(p)
	})
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("running %s: %v", cmd, err)
	}
	command := strings.Join(append([]string{filepath.Base(cmd.Path)}, cmd.Args[1:]...), " ")
	return Result{t: t, Command: command, Output: both.String(), Stdout: stdout.String(), Code: cmd.ProcessState.ExitCode(), Usage: cmd.ProcessState.SysUsage()}
}

// Err is nil if the command succeeded.
func (r Result) Err() error {
	return Unless(r.Code == 0, "%s exited with %d:\n%s", r.Command, r.Code, r.Output)
}

// OK requires success, and each of the texts in the output.
func (r Result) OK(texts ...string) Result {
	r.t.Helper()
	return r.Exits(0, texts...)
}

// Fails requires exit code 1, and each of the texts in the output.
func (r Result) Fails(texts ...string) Result {
	r.t.Helper()
	return r.Exits(1, texts...)
}

// Exits requires an exit code, and each of the texts in the output.
func (r Result) Exits(code int, texts ...string) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("%s exited with %d, want %d:\n%s", r.Command, r.Code, code, r.Output)
	}
	for _, text := range texts {
		if !r.Says(text) {
			r.t.Fatalf("%s did not say %q:\n%s", r.Command, text, r.Output)
		}
	}
	return r
}

// Omits requires that none of the texts is in the output.
func (r Result) Omits(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if r.Says(text) {
			r.t.Fatalf("%s said %q:\n%s", r.Command, text, r.Output)
		}
	}
	return r
}

// Says reports whether the output holds a text, however its lines are wrapped.
func (r Result) Says(text string) bool {
	flowed := strings.Fields(strings.ReplaceAll(r.Output, "│", " "))
	return strings.Contains(strings.Join(flowed, " "), strings.Join(strings.Fields(text), " "))
}

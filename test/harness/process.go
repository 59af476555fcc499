package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Process is a program that runs in the background until it is stopped or the test ends.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Spawn starts a program and appends its output to a log file.
func Spawn(t T, log, program string, args ...string) *Process {
	t.Helper()
	output, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Check(t, err)
	p := &Process{cmd: exec.Command(program, args...), log: log, done: make(chan struct{})}
	p.cmd.Stdout = output
	p.cmd.Stderr = output
	p.cmd.SysProcAttr = childAttributes()
	Check(t, errors.Join(p.cmd.Start(), output.Close()))
	go func() {
		_ = p.cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Kill ends the process at once.
func (p *Process) Kill() { p.signal(syscall.SIGKILL) }

// Stop asks the process to end, and returns its exit code.
func (p *Process) Stop() int {
	p.signal(syscall.SIGTERM)
	return p.cmd.ProcessState.ExitCode()
}

func (p *Process) signal(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal)
	<-p.done
}

// PID identifies the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is all that the process has written.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log)
	return string(log)
}

// Await waits until check passes, and fails at once if the process ends first.
func (p *Process) Await(t T, check func() error) {
	t.Helper()
	name := filepath.Base(p.cmd.Path)
	Eventually(t, name, func() error {
		select {
		case <-p.done:
			t.Fatalf("%s ended:\n%s", name, tail(p.Log()))
		default:
		}
		return check()
	})
}

func tail(log string) string {
	lines := strings.Split(log, "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// Capped returns a command that runs a program with its data segment limited to some bytes. On Linux that
// bounds the heap as a container's memory limit does, and needs no root.
func Capped(bytes int64, program string, args ...string) (string, []string) {
	return "sh", append([]string{"-c", fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, bytes>>10), program}, args...)
}

package harness

import "syscall"

// childAttributes ends a child even if its parent is killed, and keeps Ctrl-C from reaching it before
// the parent has cleaned up.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

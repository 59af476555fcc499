package harness

import (
	"os"
	"os/signal"
	"syscall"
)

// NewSession returns a Session that also cleans up on Ctrl-C.
func NewSession() *Session {
	s := &Session{}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Output that is cut off, as by head, must not end the program before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// Whatever a test makes goes at the end too, even if the test itself is interrupted.
	Check(s, os.Setenv("TMPDIR", TempDir(s)))
	go func() {
		<-signals
		s.Exit(130)
	}()
	return s
}

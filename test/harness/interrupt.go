package harness

import (
	"os"
	"os/signal"
	"syscall"
)

// NewSession returns a Session that also cleans up on Ctrl-C, or when its output is cut off.
func NewSession() *Session {
	s := &Session{}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	go func() {
		<-signals
		s.Exit(130)
	}()
	return s
}

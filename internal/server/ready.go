package server

import (
	"context"
	"runtime/debug"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	readyPoll = 50 * time.Millisecond
	// routingPatience keeps a replica from waiting for ever on a leader that is gone.
	routingPatience = 10 * time.Second
)

// becomeReady waits until this replica can answer, which never depends on a conversion.
// Once ready, a replica stays so: one that left the Service
// for a passing fault would turn it into an outage.
func (s *server) becomeReady(ctx context.Context) {
	if wait.PollUntilContextCancel(ctx, readyPoll, true, func(context.Context) (bool, error) {
		return s.tracer.Lineage() != nil && len(s.certs.Bundle()) > 0 && s.holds.Synced() && s.guard.Registered(), nil
	}) != nil {
		return
	}
	// The first lists decoded every CRD whole, and an idle process gives that memory back only slowly.
	debug.FreeOSMemory()
	// The Service is routed to a pod only some time after it is ready. So the leader goes first, and
	// the others wait until a call gets through to it: then a finished install means a working guard.
	_ = wait.PollUntilContextTimeout(ctx, 4*readyPoll, routingPatience, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return s.leading.Load() || s.fence.Reachable(ctx), nil
	})
	s.ready.Store(true)
}

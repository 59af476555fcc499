package kube

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Step brings one key up to date. It returns when to look again, or 0 to wait for a change.
type Step func(ctx context.Context, key string) (requeueAfter time.Duration, err error)

// Loop runs a Step for each key that is added, never twice at once, and retries failures.
type Loop struct {
	workqueue.TypedRateLimitingInterface[string]
	name string
}

// NewLoop makes a loop that collects keys until it is run.
func NewLoop(name string) *Loop {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, 30*time.Second)
	return &Loop{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(limiter), name: name}
}

// Enqueue asks for a step of a loop that has a single job. It serves as a cache listener.
// The delay folds a burst into one step.
func (l *Loop) Enqueue(string) { l.AddAfter("", 20*time.Millisecond) }

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context, workers int, step Step) {
	context.AfterFunc(ctx, l.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for l.next(ctx, step) {
			}
		})
	}
	running.Wait()
}

func (l *Loop) next(ctx context.Context, step Step) bool {
	key, stopped := l.Get()
	if stopped {
		return false
	}
	defer l.Done(key)
	// A request that hangs must give its worker back.
	bounded, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	requeueAfter, err := step(bounded, key)
	switch {
	case ctx.Err() != nil:
		return false
	case err != nil:
		slog.Warn("step failed, will retry", "loop", l.name, "key", key, "error", err)
		l.AddRateLimited(key)
	default:
		l.Forget(key)
		if requeueAfter > 0 {
			l.AddAfter(key, requeueAfter)
		}
	}
	return true
}

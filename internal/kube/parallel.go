package kube

import (
	"context"

	"k8s.io/client-go/util/workqueue"
)

// Parallel bounds the requests that one piece of work has in flight.
const Parallel = 8

// InParallel runs count steps, Parallel at a time, and returns when all have ended.
func InParallel(count int, step func(i int)) {
	// Without a context that can end, because a step that was left out would look like one that found nothing.
	workqueue.ParallelizeUntil(context.Background(), Parallel, count, step)
}

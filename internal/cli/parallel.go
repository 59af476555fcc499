package cli

import (
	"context"

	"k8s.io/client-go/util/workqueue"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
)

// objectsAtOnce bounds the requests for single objects that are in flight. With fewer, the API server and etcd
// batch less, and spend more on each.
const objectsAtOnce = 32

// inParallel runs count steps that may each list many objects. A long run shows the label.
func inParallel(ctx context.Context, label string, count int, step func(i int)) {
	task := progress.Start(ctx, label, count)
	defer task.End()
	runSteps(ctx, task, kube.Parallel, count, step)
}

// perObject is inParallel for steps that each read or write one object.
func perObject(ctx context.Context, label string, count int, step func(i int)) {
	task := progress.Start(ctx, label, count)
	defer task.End()
	runSteps(ctx, task, objectsAtOnce, count, step)
}

// runSteps runs some steps at once, and starts none after ctx has ended.
func runSteps(ctx context.Context, task *progress.Task, atOnce, count int, step func(i int)) {
	workqueue.ParallelizeUntil(ctx, atOnce, count, func(i int) {
		defer task.Step()
		step(i)
	})
}

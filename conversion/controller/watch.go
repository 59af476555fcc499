package controller

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	klog "k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// wakeDelay is the wait after an event. It folds the deletes of a whole namespace into a few rounds.
const wakeDelay = 200 * time.Millisecond

// relist is the wait before a watch that could not go on starts afresh.
var relist = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: orphan.Recheck}

// objectWatch is a running watch on the objects of one CRD. The zero value is stopped.
type objectWatch struct {
	resource schema.GroupVersionResource
	cancel   context.CancelFunc
}

func (w *objectWatch) stop() {
	if w.cancel != nil {
		w.cancel()
	}
	*w = objectWatch{}
}

// watchObjects wakes a CRD's worker when an object appears, starts to go, or is gone. It keeps no object.
func (c *Controller) watchObjects(leading context.Context, crd *model.CRD, current *objectWatch) {
	if current.resource == crd.Readable() {
		return
	}
	current.stop()
	// Without a logger: a watch fails for as long as conversion does, and the worker reports that.
	ctx, cancel := context.WithCancel(klog.NewContext(leading, klog.Logger{}))
	*current = objectWatch{resource: crd.Readable(), cancel: cancel}
	client := c.Clients.Metadata.Resource(crd.Readable())
	wake := func(after time.Duration) { c.work.AddAfter(crd.Name, after) }
	go func() {
		_ = relist.DelayWithReset(clock.RealClock{}, time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			follow(ctx, client, wake)
			return false, nil
		})
	}()
}

// follow watches from now on, until ctx ends or the API server no longer has the history to go on from.
func follow(ctx context.Context, client metadata.ResourceInterface, wake func(after time.Duration)) {
	list, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	// Whatever happened since the last watch shows in the worker's reads.
	wake(wakeDelay)
	if err != nil {
		return
	}
	connected := false
	connect := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		if connected {
			// A watch that breaks on an object which cannot be converted sends no event for it.
			wake(orphan.Recheck)
		}
		connected = true
		return client.Watch(ctx, options)
	}
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: connect})
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, isObject := event.Object.(metav1.Object)
		if isObject && (event.Type != watch.Modified || object.GetDeletionTimestamp() != nil) {
			wake(wakeDelay)
		}
	}
}

package conversion

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
)

// watch wakes an abandoned CRD's worker when an object appears, starts to go, or is gone. It keeps
// no object.
func (c *Controller) watch(leading context.Context, crd *crds.CRD, file *caseFile) {
	if file.stopWatch != nil && file.watched == crd.Readable() {
		return
	}
	file.unwatch()
	ctx, stop := context.WithCancel(leading)
	file.stopWatch, file.watched = stop, crd.Readable()
	client := c.Clients.Metadata.Resource(crd.Readable())
	// The delay folds the deletes of a whole namespace into a few rounds.
	wake := func() { c.work.AddAfter(crd.Name, 200*time.Millisecond) }
	go func() {
		for pause := time.Duration(0); ctx.Err() == nil; {
			if follow(ctx, client, wake) {
				pause = 0
			}
			pause = min(2*pause+250*time.Millisecond, recheck)
			select {
			case <-ctx.Done():
			case <-time.After(wait.Jitter(pause, 0.2)):
			}
		}
	}()
}

// follow watches from now until the watch ends, and reports whether it could start.
func follow(ctx context.Context, client metadata.ResourceInterface, wake func()) bool {
	list, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	// Whatever happened since the last watch, a failed conversion too, shows in the worker's reads.
	wake()
	if err != nil {
		return false
	}
	events, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return false
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, ok := event.Object.(metav1.Object)
		if !ok {
			return false
		}
		if event.Type != watch.Modified || object.GetDeletionTimestamp() != nil {
			wake()
		}
	}
	return true
}

func (file *caseFile) unwatch() {
	if file.stopWatch != nil {
		file.stopWatch()
		file.stopWatch = nil
	}
}

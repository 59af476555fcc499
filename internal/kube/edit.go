package kube

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// Editable is the part of a typed client that Edit needs.
type Editable[O runtime.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (O, error)
	Update(context.Context, O, metav1.UpdateOptions) (O, error)
}

// onConflict is the wait between tries of an edit. It adds up to about a second, which is enough for
// replicas that race on one object.
var onConflict = wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.4, Jitter: 1}

// Edit reads an object live, lets change alter it, and writes it back only if it differs. It starts
// again after a conflict. It never creates the object.
func Edit[O runtime.Object](ctx context.Context, c Editable[O], name string, change func(O) error) (written bool, err error) {
	err = retry.RetryOnConflict(onConflict, func() error {
		object, err := c.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before := object.DeepCopyObject()
		if err := change(object); err != nil || equality.Semantic.DeepEqual(before, object) {
			return err
		}
		_, err = c.Update(ctx, object, Update)
		written = err == nil
		return err
	})
	return written, err
}

// Poll is the wait before a failed request, or a read that did not show what is awaited, is sent again.
const Poll = 100 * time.Millisecond

// Pause waits, and reports false if ctx ends first.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// RetryUntilDone calls try until it succeeds or ctx ends. It returns the last failure, and not the
// end of ctx, which hides the cause.
func RetryUntilDone(ctx context.Context, try func() error) error {
	var last error
	_ = wait.PollUntilContextCancel(ctx, Poll, true, func(ctx context.Context) (bool, error) {
		if err := try(); err == nil || last == nil || ctx.Err() == nil {
			last = err
		}
		return last == nil, nil
	})
	return last
}

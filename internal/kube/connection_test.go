package kube

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestACacheIsUnobservedOnlyOnceAReconnectIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newPagedClient(1, 0)
		cache := NewSource(client, Whole[*corev1.ConfigMap]).Follow(t.Context())
		if err := cache.Await(t.Context()); err != nil || !cache.Synced() {
			t.Fatalf("the first list is not awaited: %v", err)
		}
		breakFor := func(duration time.Duration) {
			client.onPage = func() { time.Sleep(duration) }
			(<-client.watches).Error(&corev1.ConfigMap{})
			synctest.Wait()
		}
		breakFor(reconnect / 2)
		if cache.Failure() == nil || cache.Await(t.Context()) != nil {
			t.Error("a short break must be noticed, and waited out")
		}
		breakFor(2 * reconnect)
		if err := cache.Await(t.Context()); !errors.Is(err, ErrWatchBroken) || !Unobserved(err).Passing {
			t.Errorf("a long break gives %v", err)
		}
		time.Sleep(2 * reconnect)
		if err := cache.Failure(); err != nil {
			t.Errorf("after the break: %v", err)
		}
	})
}

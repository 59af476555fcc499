package holds

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// recheck is the wait between reads of what no cache follows.
const recheck = 10 * time.Second

// IsDeleting says whether a HelmRelease is being deleted.
type IsDeleting func(context.Context, model.ObjectRef) model.State

// Run drops lapsed entries and keeps the store and the admission policy current, until ctx ends. It runs on
// the leader. CEL has no clock, so a hold leaves the policy only by a write.
func (h *Holds) Run(ctx context.Context, isDeleting IsDeleting) {
	syncing := kube.NewLoop("holds")
	following := kube.NewLoop("helm-releases")
	source := kube.NewSource(h.store.configMaps, func(c *corev1.ConfigMap) string { return c.ResourceVersion })
	source.Named(names.Holds).Follow(ctx).OnChange(syncing.Enqueue)
	h.policy.cache.OnChange(syncing.Enqueue)
	syncing.Enqueue("")

	var running sync.WaitGroup
	running.Go(func() {
		following.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
			return h.followHelmReleases(ctx, isDeleting)
		})
	})
	syncing.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
		return h.expireAndSync(ctx, func() { following.AddAfter("", recheck) })
	})
	running.Wait()
}

// expireAndSync drops what has run out, updates the policy, and returns when more runs out. It calls follow
// if a hold stays for a HelmRelease.
func (h *Holds) expireAndSync(ctx context.Context, follow func()) (next time.Duration, err error) {
	err = h.store.edit(ctx, func(all Entries) error {
		next = all.expire(time.Now())
		if len(all.helmReleases()) > 0 {
			follow()
		}
		return nil
	})
	if apierrors.IsNotFound(err) {
		// This starts the next round.
		return 0, h.store.createAgain(ctx)
	}
	if err != nil {
		return 0, err
	}
	_, _, err = h.policy.sync(ctx)
	if apierrors.IsNotFound(err) {
		// No cache follows the binding, for which the policy waits.
		return min(cmp.Or(next, recheck), recheck), nil
	}
	if err != nil {
		return 0, err
	}
	return next, h.policy.dropManagedFields(ctx)
}

// followHelmReleases lets the holds run out whose HelmRelease is no longer being deleted.
func (h *Holds) followHelmReleases(ctx context.Context, isDeleting IsDeleting) (time.Duration, error) {
	all, err := h.store.read(ctx)
	if err != nil || len(all.helmReleases()) == 0 {
		return 0, err
	}
	ended := slices.DeleteFunc(all.helmReleases(), func(helmRelease model.Reference) bool {
		return isDeleting(ctx, helmRelease.Ref()) != model.Absent
	})
	if len(ended) > 0 {
		err = h.store.edit(ctx, func(all Entries) error {
			all.stopFollowing(ended)
			return nil
		})
	}
	return recheck, err
}

// Check returns an error unless a hold could be shared by the replicas, and enforced by the admission policy.
func (h *Holds) Check(ctx context.Context) error {
	if _, err := h.store.read(ctx); err != nil {
		return err
	}
	return h.policy.check(ctx)
}

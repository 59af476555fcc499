package holds

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// recheck is the wait between looks at what no watch tells of: the cause of a hold, and the policy's binding.
const recheck = 3 * time.Second

// StillRefuses reports whether a hold is still called for.
type StillRefuses func(context.Context, removal.Hold) bool

// Run ends the entries that have run out or lost their cause, and keeps the ConfigMap and the admission policy current,
// until ctx ends. It runs on the leader. CEL has no clock, so a hold leaves the policy only by a write.
func (h *Holds) Run(ctx context.Context, stillRefuses StillRefuses) {
	syncing := kube.NewLoop("holds")
	h.store.cache.OnChange(syncing.Enqueue)
	h.policy.cache.OnChange(syncing.Enqueue)
	syncing.Enqueue("")

	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { h.endCauseless(ctx, stillRefuses) }, recheck)
	})
	syncing.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) { return h.expireAndSync(ctx) })
	running.Wait()
}

// expireAndSync returns when it has to run again, or 0 if only a change calls for that.
func (h *Holds) expireAndSync(ctx context.Context) (time.Duration, error) {
	if !h.Synced() {
		return kube.Poll, nil
	}
	deadline, _ := ctx.Deadline()
	// Every write drops what has run out.
	if err := h.Submit(removal.Change{}, deadline)(ctx); err != nil {
		return 0, err
	}
	switch err := h.policy.sync(ctx); {
	case apierrors.IsNotFound(err):
		return recheck, nil
	case apierrors.IsConflict(err):
		return kube.Poll, nil
	case err != nil:
		return 0, err
	}
	// Not while the policy is being edited, where this write would only cause conflicts.
	if settled, _ := h.policy.settlesAt(h.policy.generation()); time.Until(settled) > policyRefresh/2 {
		return time.Until(settled) - policyRefresh/2, nil
	}
	if err := kube.IgnoreNotFound(h.policy.dropManagedFields(ctx)); err != nil {
		return 0, err
	}
	if end, found := h.store.state().entries.NextEnd(); found {
		return max(end.Sub(h.writer.now()), kube.Poll), nil
	}
	return 0, nil
}

// endCauseless ends the holds that are no longer called for. A change that is lost is made again at the next look.
func (h *Holds) endCauseless(ctx context.Context, stillRefuses StillRefuses) {
	holds := h.Stored().Holds
	keys := slices.Collect(maps.Keys(holds))
	refused := make([]bool, len(keys))
	kube.InParallel(len(keys), func(i int) { refused[i] = stillRefuses(ctx, holds[keys[i]]) })
	for i, key := range keys {
		if refused[i] {
			delete(holds, key)
		}
	}
	if len(holds) > 0 && ctx.Err() == nil {
		h.Submit(removal.End(holds), time.Now().Add(recheck))
	}
}

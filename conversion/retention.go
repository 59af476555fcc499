package conversion

import (
	"context"
	"errors"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
)

// ExpireSnapshots deletes each snapshot once it is older than retention, until ctx ends.
func ExpireSnapshots(ctx context.Context, store snapshot.Store, retention time.Duration) {
	loop, entries := kube.NewLoop("snapshots"), store.Entries().Follow(ctx)
	entries.OnChange(loop.Poke)
	loop.Poke("")
	loop.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
		var again soonest
		var failures error
		for _, entry := range entries.All() {
			if again.elapsed(&entry.Created, retention) {
				failures = errors.Join(failures, store.Delete(ctx, entry.Name))
			}
		}
		return time.Duration(again), failures
	})
}

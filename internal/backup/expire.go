package backup

import (
	"context"
	"errors"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// Expire deletes each snapshot once it is older than retention, until ctx ends.
func (s Store) Expire(ctx context.Context, retention time.Duration) {
	loop := kube.NewLoop("snapshots")
	entries := s.Entries().Follow(ctx)
	entries.OnChange(loop.Enqueue)
	loop.Enqueue("")
	loop.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
		var requeueAfter time.Duration
		var failures error
		for _, entry := range entries.All() {
			left := time.Until(entry.Created.Add(retention))
			if left <= 0 {
				failures = errors.Join(failures, s.Delete(ctx, entry.Name))
			} else if requeueAfter == 0 || left < requeueAfter {
				requeueAfter = left
			}
		}
		return requeueAfter, failures
	})
}

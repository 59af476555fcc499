package backup

import (
	"context"
	"errors"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// lastWritten is when the snapshot got its newest part.
func (e Entry) lastWritten() time.Time { return e.parts[len(e.parts)-1].Written }

// Bytes is what the snapshot takes, compressed.
func (e Entry) Bytes() int64 {
	var total int64
	for _, p := range e.parts {
		total += p.Bytes
	}
	return total
}

// Expire deletes each snapshot once it is older than retention, until ctx ends. It calls observe with all
// snapshots after each change.
func (s Store) Expire(ctx context.Context, retention time.Duration, observe func([]Entry)) {
	loop := kube.NewLoop("snapshots")
	parts := s.parts().Follow(ctx)
	parts.OnChange(loop.Enqueue)
	loop.Enqueue("")
	loop.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) {
		var requeueAfter time.Duration
		var failures error
		entries := entriesOf(parts.All())
		observe(entries)
		for _, entry := range entries {
			left := time.Until(entry.lastWritten().Add(retention))
			if left <= 0 {
				failures = errors.Join(failures, s.delete(ctx, entry.parts))
			} else if requeueAfter == 0 || left < requeueAfter {
				requeueAfter = left
			}
		}
		return requeueAfter, failures
	})
}

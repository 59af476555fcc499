package backup

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// youngest is the age below which a snapshot never makes room for another.
const youngest = 24 * time.Hour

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

// makeRoom deletes the oldest snapshots, as far as a new part needs it.
func (s Store) makeRoom(ctx context.Context, operation Operation, bytes int64) error {
	entries, err := s.Entries(ctx)
	if err != nil {
		return err
	}
	evicted, err := toEvict(entries, operation, s.Limit-bytes, s.Limit/2-bytes, time.Now())
	for _, entry := range evicted {
		err = cmp.Or(err, s.delete(ctx, entry.parts))
	}
	return err
}

// toEvict returns the oldest snapshots that must go, so that all the rest have at most room bytes and, for
// a partial operation, the partial ones at most partialRoom. It returns none if that cannot be reached.
func toEvict(entries []Entry, operation Operation, room, partialRoom int64, now time.Time) ([]Entry, error) {
	for _, entry := range entries {
		room -= entry.Bytes()
		if entry.Partial {
			partialRoom -= entry.Bytes()
		}
	}
	var evicted []Entry
	for _, entry := range entries {
		helps := room < 0 || operation.Partial && partialRoom < 0 && entry.Partial
		if !helps || entry.Name == operation.Name || now.Sub(entry.lastWritten()) < youngest {
			continue
		}
		evicted = append(evicted, entry)
		room += entry.Bytes()
		if entry.Partial {
			partialRoom += entry.Bytes()
		}
	}
	switch {
	case room < 0:
		return nil, errors.New("snapshotLimit is full of snapshots that are under a day old")
	case operation.Partial && partialRoom < 0:
		return nil, errors.New("the half of snapshotLimit that removals of Namespaces may use is full")
	}
	return evicted, nil
}

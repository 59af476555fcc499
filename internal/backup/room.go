package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// youngest is the age below which a snapshot never makes room for another.
const youngest = 24 * time.Hour

// errNoRoom means that a part does not fit, even if all snapshots went that may make room for it.
var errNoRoom = errors.New("is full")

// claim is on which terms a series takes room. It is written first, and the snapshots that make room are evicted only once
// it is whole. Until then the snapshots can be over the limit by as much as those take.
type claim struct {
	mayEvict bool
	// isPrecaution means that the series is within the quarter of the limit for precautions, and evicts only those.
	isPrecaution bool
	// keepsPart means that a series that runs out of room stays as far as it got.
	keepsPart bool
}

// share is a part of the limit, and which parts of snapshots count against it.
type share struct {
	name   string
	room   int64
	counts func(part) bool
}

func (s share) takenBy(entry Entry) int64 {
	var bytes int64
	for _, p := range entry.parts {
		if s.counts(p) {
			bytes += p.Bytes
		}
	}
	return bytes
}

// shares returns those that a series of an operation must stay within.
func (c claim) shares(operation Operation, limit int64) []share {
	shares := []share{{"snapshotLimit", limit, func(part) bool { return true }}}
	switch {
	case c.isPrecaution:
		return append(shares, share{"the quarter of snapshotLimit for precautions and derived objects", limit / 4, func(p part) bool { return p.Precaution }})
	case operation.Partial:
		return append(shares, share{"the half of snapshotLimit for removals that erase no CRD", limit / 2, func(p part) bool { return p.operation.Partial && !p.Precaution }})
	}
	return shares
}

func (c claim) evicts(entry Entry, operation Operation, now time.Time) bool {
	return c.mayEvict && entry.Name != operation.Name && now.Sub(entry.lastWritten()) >= youngest && (!c.isPrecaution || entry.Precaution)
}

// toEvict returns the oldest snapshots that must go, so that some more bytes fit. It returns none if that cannot be reached.
func (c claim) toEvict(entries []Entry, operation Operation, limit, bytes int64, now time.Time) ([]Entry, error) {
	shares := c.shares(operation, limit)
	for i := range shares {
		shares[i].room -= bytes
		for _, entry := range entries {
			shares[i].room -= shares[i].takenBy(entry)
		}
	}
	var evicted []Entry
	for _, entry := range entries {
		helps := slices.ContainsFunc(shares, func(s share) bool { return s.room < 0 && s.takenBy(entry) > 0 })
		if !helps || !c.evicts(entry, operation, now) {
			continue
		}
		evicted = append(evicted, entry)
		for i := range shares {
			shares[i].room += shares[i].takenBy(entry)
		}
	}
	if i := slices.IndexFunc(shares, func(s share) bool { return s.room < 0 }); i >= 0 {
		return nil, fmt.Errorf("%s %w", shares[i].name, errNoRoom)
	}
	return evicted, nil
}

// checkRoom returns an error unless some more bytes fit once the snapshots are gone that may make room.
func (s Store) checkRoom(ctx context.Context, operation Operation, room claim, bytes int64) error {
	entries, err := s.Entries(ctx)
	if err == nil {
		_, err = room.toEvict(entries, operation, s.Limit, bytes, time.Now())
	}
	return err
}

// evict deletes the oldest snapshots, as far as an operation has taken their room.
func (s Store) evict(ctx context.Context, operation Operation, room claim) error {
	entries, err := s.Entries(ctx)
	if err != nil {
		return err
	}
	evicted, err := room.toEvict(entries, operation, s.Limit, 0, time.Now())
	for _, entry := range evicted {
		err = errors.Join(err, s.delete(ctx, entry.parts))
	}
	return err
}

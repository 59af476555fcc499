package backup

import (
	"context"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

// series writes one pass over a CRD's objects into as few parts as hold it, with one in memory.
type series struct {
	store Store
	room  claim
	next  part
	end   seriesEnd

	// pending is the part in memory, and pendingAgain counts its objects of which the snapshot has an older copy.
	pending      chunk
	pendingAgain int
	written      []part
}

// add adds those objects of a batch that fit a Secret, and returns ErrTooLarge if some does not.
func (s *series) add(ctx context.Context, batch []*objects.Packed, held holdings) error {
	chunks, tooLarge := chunksOf(batch)
	for _, content := range chunks {
		if len(s.pending.compressed)+len(content.compressed) > maxChunk {
			if err := s.flush(ctx); err != nil {
				return err
			}
		}
		s.pending.compressed = append(s.pending.compressed, content.compressed...)
		s.pending.count += content.count
		for _, object := range content.objects {
			if _, again := held[object.UID]; again {
				s.pendingAgain++
			}
			if isNewer(object.ResourceVersion, s.end.Newest) {
				s.end.Newest = object.ResourceVersion
			}
		}
	}
	return tooLarge
}

func (s *series) flush(ctx context.Context) error {
	if err := s.store.checkRoom(ctx, s.next.operation, s.room, s.pending.size()); err != nil {
		return err
	}
	return s.write(ctx)
}

func (s *series) write(ctx context.Context) error {
	s.end.Again += s.pendingAgain
	s.end.Parts = len(s.written) + 1
	p, err := s.store.put(ctx, s.next, s.pending)
	s.written = append(s.written, p)
	s.pending, s.pendingAgain = chunk{}, 0
	return err
}

// finish writes the last part, which shows that the series is whole. A series without objects has no part.
func (s *series) finish(ctx context.Context) error {
	if s.pending.count == 0 && len(s.written) == 0 {
		return nil
	}
	s.next.End = &s.end
	return s.flush(ctx)
}

// cutShort ends a series that has run out of room, with an empty part.
func (s *series) cutShort(ctx context.Context) error {
	s.pending, s.pendingAgain = chunk{}, 0
	s.next.End = &s.end
	return s.write(ctx)
}

// added counts the written objects of which the snapshot had no copy.
func (s *series) added() int {
	count := -s.end.Again
	for _, p := range s.written {
		count += p.objects
	}
	return count
}

package kube

import (
	"context"
	"sync"
)

// Shared does one piece of work for all who ask at about the same time, one round after another. Each caller gets the
// outcome of a round that started after it asked, so a shared read is as live as one of its own.
type Shared[T any] struct {
	work func() (T, error)

	mu sync.Mutex
	// next is the round that callers are waiting to see started, or nil.
	next    *round[T]
	running bool
}

type round[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// NewShared shares work, which must end by itself.
func NewShared[T any](work func() (T, error)) *Shared[T] { return &Shared[T]{work: work} }

// Do returns the outcome of the next round, or the error of ctx if that ends first.
func (s *Shared[T]) Do(ctx context.Context) (value T, err error) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &round[T]{done: make(chan struct{})}
	}
	joined := s.next
	if !s.running {
		s.running = true
		go s.run()
	}
	s.mu.Unlock()
	select {
	case <-joined.done:
		return joined.value, joined.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (s *Shared[T]) run() {
	for {
		s.mu.Lock()
		current := s.next
		s.next = nil
		s.running = current != nil
		s.mu.Unlock()
		if current == nil {
			return
		}
		current.value, current.err = s.work()
		close(current.done)
	}
}

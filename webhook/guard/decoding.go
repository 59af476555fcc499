package guard

import (
	"context"
	"errors"
	"sync"
)

var errBusy = errors.New("too many release records are being read at once")

// decodingTurns bounds the records in memory, each of which may expand to tens of megabytes. There are two turns in all,
// and a namespace gets one at a time, so that a tenant's records cannot keep another's waiting.
type decodingTurns struct {
	all chan struct{}
	// byNamespace has a channel for each namespace that has its turn, which is closed when the turn ends.
	byNamespace sync.Map
}

func newDecodingTurns() *decodingTurns { return &decodingTurns{all: make(chan struct{}, 2)} }

func (t *decodingTurns) do(ctx context.Context, namespace string, decode func() error) error {
	ended := make(chan struct{})
	for {
		earlier, taken := t.byNamespace.LoadOrStore(namespace, ended)
		if !taken {
			break
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return errBusy
		}
	}
	defer close(ended)
	defer t.byNamespace.Delete(namespace)
	select {
	case t.all <- struct{}{}:
		defer func() { <-t.all }()
		return decode()
	case <-ctx.Done():
		return errBusy
	}
}

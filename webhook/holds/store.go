package holds

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// store is the ConfigMap in which the replicas share the entries. It is always read live.
type store struct {
	configMaps corev1client.ConfigMapInterface
	// turn spares this replica's own writes from conflicting with each other.
	turn chan struct{}

	mu     sync.Mutex
	queued []func(Entries)
}

func newStore(configMaps corev1client.ConfigMapInterface) *store {
	return &store{configMaps: configMaps, turn: make(chan struct{}, 1)}
}

func (s *store) read(ctx context.Context) (Entries, error) {
	configMap, err := s.configMaps.Get(ctx, names.Holds, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the holds: %w", err)
	}
	return decode(configMap.Data, time.Now()), nil
}

// edit changes the entries, and drops the expired ones on the way. It may call change more than once.
func (s *store) edit(ctx context.Context, change func(Entries) error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return fmt.Errorf("waiting to write the holds: %w", ctx.Err())
	}
	return s.write(ctx, change)
}

// editTogether is edit for changes that come in bursts, as Helm's parallel deletes do. Whoever has the
// turn writes all that are waiting.
func (s *store) editTogether(ctx context.Context, change func(Entries)) error {
	s.mu.Lock()
	s.queued = append(s.queued, change)
	s.mu.Unlock()
	// Even if ctx ends: a change that stayed in the queue could be applied to a later attempt.
	s.turn <- struct{}{}
	defer func() { <-s.turn }()

	s.mu.Lock()
	batch := s.queued
	s.queued = nil
	s.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	return s.write(ctx, func(all Entries) error {
		for _, queued := range batch {
			queued(all)
		}
		return nil
	})
}

func (s *store) write(ctx context.Context, change func(Entries) error) error {
	_, err := kube.Edit(ctx, s.configMaps, names.Holds, func(configMap *corev1.ConfigMap) (err error) {
		now := time.Now()
		all := decode(configMap.Data, now)
		if err := change(all); err != nil {
			return err
		}
		configMap.Data, err = encode(all, configMap.Data, now)
		return err
	})
	if err != nil {
		return fmt.Errorf("writing the holds: %w", err)
	}
	return nil
}

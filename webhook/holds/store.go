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
	clients    *kube.Clients
	namespace  string
	configMaps corev1client.ConfigMapInterface
	// turn spares this replica's own writes from conflicting with each other.
	turn chan struct{}

	mu     sync.Mutex
	queued []func(Entries)
	// last is the data as of this replica's last edit. The leader edits after every change.
	last map[string]string
}

func newStore(clients *kube.Clients, namespace string) *store {
	return &store{clients: clients, namespace: namespace, configMaps: clients.CoreV1().ConfigMaps(namespace), turn: make(chan struct{}, 1)}
}

// createAgain brings back a ConfigMap that was deleted, with the entries that it had.
func (s *store) createAgain(ctx context.Context) error {
	s.mu.Lock()
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: names.Holds}, Data: s.last}
	s.mu.Unlock()
	if err := kube.TieToChart(ctx, s.clients, s.namespace, configMap); err != nil {
		return err
	}
	if _, err := s.configMaps.Create(ctx, configMap, metav1.CreateOptions{FieldManager: names.Product}); err != nil {
		return fmt.Errorf("making the holds again: %w", err)
	}
	return nil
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
	var data map[string]string
	_, err := kube.Edit(ctx, s.configMaps, names.Holds, func(configMap *corev1.ConfigMap) (err error) {
		now := time.Now()
		all := decode(configMap.Data, now)
		if err := change(all); err != nil {
			return err
		}
		data, err = encode(all, configMap.Data, now)
		configMap.Data = data
		return err
	})
	if err != nil {
		return fmt.Errorf("writing the holds: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = data
	return nil
}

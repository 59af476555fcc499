package holds

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// The ConfigMap has each entry as JSON, under its key behind one of these prefixes. Entries last an hour at most and are
// no user's data, so a write drops whatever it cannot read.
const (
	holdPrefix = "hold."
	passPrefix = "pass."

	generationAnnotation = names.Prefix + "generation"
	liftedAnnotation     = names.Prefix + "lifted"
)

// state is what the ConfigMap says.
type state struct {
	entries removal.Entries
	// generation grows whenever the admission policy has to change, and lifted is the last generation that took
	// something out of it.
	generation, lifted int64
	// configMap is the one that says so, or nil if there has never been one.
	configMap *corev1.ConfigMap
}

// store is the ConfigMap in which the replicas share the entries.
type store struct {
	mirror[*corev1.ConfigMap]
	clients   *kube.Clients
	namespace string
	// last outlives a ConfigMap that is deleted, so that the next one has the same entries.
	last  atomic.Pointer[state]
	reads *kube.Shared[struct{}]
}

func newStore(ctx context.Context, clients *kube.Clients, namespace string, p *pace) *store {
	configMaps := clients.CoreV1().ConfigMaps(namespace)
	s := &store{clients: clients, namespace: namespace}
	s.last.Store(&state{})
	s.mirror = mirror[*corev1.ConfigMap]{client: configMaps, name: names.Holds, pace: p, onCopy: func(c *corev1.ConfigMap) { s.last.Store(decode(c)) }}
	s.reads = kube.NewShared(func() (struct{}, error) { return struct{}{}, s.fetch(ctx) })
	s.follow(kube.NewSource(configMaps, kube.Whole[*corev1.ConfigMap]).Named(names.Holds).Follow(ctx), text.Name(namespace, names.Holds))
	return s
}

func (s *store) state() *state { return s.last.Load() }

// read brings the state up to date with a live read.
func (s *store) read(ctx context.Context) error {
	if _, err := s.reads.Do(ctx); err != nil {
		return fmt.Errorf("reading the holds: %w", err)
	}
	return nil
}

// put writes a state that was made from the current one, and makes the ConfigMap again if that is missing.
func (s *store) put(ctx context.Context, next *state) error {
	if _, found := s.get(); found && next.configMap != nil {
		changed := &corev1.ConfigMap{ObjectMeta: *next.configMap.ObjectMeta.DeepCopy()}
		if err := encode(next, changed); err != nil {
			return err
		}
		return s.update(ctx, changed)
	}
	return s.write(ctx, "", func(ctx context.Context) (*corev1.ConfigMap, error) {
		created := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: names.Holds}}
		if err := encode(next, created); err != nil {
			return nil, err
		}
		if err := kube.TieToChart(ctx, s.clients, s.namespace, created); err != nil {
			return nil, err
		}
		return s.clients.CoreV1().ConfigMaps(s.namespace).Create(ctx, created, metav1.CreateOptions{FieldManager: names.Product})
	})
}

func decode(configMap *corev1.ConfigMap) *state {
	decoded := &state{configMap: configMap}
	decoded.entries.Holds = decodeEntries[removal.Hold](configMap.Data, holdPrefix)
	decoded.entries.Passes = decodeEntries[removal.Pass](configMap.Data, passPrefix)
	// The chart ships the ConfigMap without these annotations, which stands for 0.
	decoded.generation, _ = strconv.ParseInt(configMap.Annotations[generationAnnotation], 10, 64)
	decoded.lifted, _ = strconv.ParseInt(configMap.Annotations[liftedAnnotation], 10, 64)
	return decoded
}

func decodeEntries[T any](data map[string]string, prefix string) map[string]T {
	entries := map[string]T{}
	for name, value := range data {
		var entry T
		if key, found := strings.CutPrefix(name, prefix); found && json.Unmarshal([]byte(value), &entry) == nil {
			entries[key] = entry
		}
	}
	return entries
}

func encode(s *state, into *corev1.ConfigMap) error {
	metav1.SetMetaDataAnnotation(&into.ObjectMeta, generationAnnotation, strconv.FormatInt(s.generation, 10))
	metav1.SetMetaDataAnnotation(&into.ObjectMeta, liftedAnnotation, strconv.FormatInt(s.lifted, 10))
	into.Data = map[string]string{}
	if err := encodeEntries(s.entries.Holds, holdPrefix, into.Data); err != nil {
		return err
	}
	return encodeEntries(s.entries.Passes, passPrefix, into.Data)
}

func encodeEntries[T any](entries map[string]T, prefix string, into map[string]string) error {
	for key, entry := range entries {
		value, err := json.Marshal(entry)
		if err != nil {
			return fmt.Errorf("encoding %s: %w", prefix+key, err)
		}
		into[prefix+key] = string(value)
	}
	return nil
}

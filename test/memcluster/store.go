package memcluster

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Change is one write to the store. Its objects are shared, and must not be edited.
type Change struct {
	Time time.Time
	// User is empty for an object that the test loaded.
	User     string
	Resource schema.GroupResource
	// Old is nil for a creation, and New for a deletion.
	Old, New *unstructured.Unstructured
}

// write is a Change as the store keeps it.
type write struct {
	Change
	revision      int64
	key           string
	before, after *record
}

// collection is the objects of one resource, with their whole history.
type collection struct {
	records map[string]*record
	history []*write
	// changed is closed, and replaced, at each write.
	changed chan struct{}
}

// store plays the part of etcd. Nothing waits while it holds the lock, which would stop synctest's clock.
type store struct {
	mu          sync.Mutex
	collections map[schema.GroupResource]*collection
	history     []*write
	serial      int
	// deleted has the kinds of which an object was ever deleted.
	deleted sets.Set[schema.GroupKind]
	signals []chan struct{}
}

// errStale means that the object has changed since it was read.
var errStale = errors.New("the stored object has changed")

func newStore() *store {
	return &store{collections: map[schema.GroupResource]*collection{}, deleted: sets.New[schema.GroupKind]()}
}

func keyOf(namespace, name string) string { return namespace + "/" + name }

func (s *store) collection(resource schema.GroupResource) *collection {
	if s.collections[resource] == nil {
		s.collections[resource] = &collection{records: map[string]*record{}, changed: make(chan struct{})}
	}
	return s.collections[resource]
}

func (s *store) get(resource schema.GroupResource, namespace, name string) *record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.collection(resource).records[keyOf(namespace, name)]
}

func (s *store) revision() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(len(s.history))
}

// list returns the objects of a resource, sorted by key.
func (s *store) list(resource schema.GroupResource) []*record {
	return s.listBefore(resource, func(*write) bool { return false })
}

// listBefore returns the objects of a resource as they were before the latest writes that are too new.
func (s *store) listBefore(resource schema.GroupResource, tooNew func(*write) bool) []*record {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.collection(resource)
	records := maps.Clone(c.records)
	for _, w := range slices.Backward(c.history) {
		if !tooNew(w) {
			break
		}
		records[w.key] = w.before
	}
	var sorted []*record
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if records[key] != nil {
			sorted = append(sorted, records[key])
		}
	}
	return sorted
}

// next returns the first write to a resource after a revision or, if there is none, a channel that is closed at
// the next one.
func (s *store) next(resource schema.GroupResource, revision int64) (*write, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.collection(resource)
	i, _ := slices.BinarySearchFunc(c.history, revision+1, func(w *write, wanted int64) int { return int(w.revision - wanted) })
	if i == len(c.history) {
		return nil, c.changed
	}
	return c.history[i], nil
}

// swap replaces before, which is nil for a creation, by after, which is nil for a deletion. It takes after over.
func (s *store) swap(user string, resource schema.GroupResource, before *record, after *unstructured.Unstructured) (*record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &write{Change: Change{Time: time.Now(), User: user, Resource: resource, New: after}, revision: int64(len(s.history)) + 1, before: before}
	if before != nil {
		w.Old, w.key = before.Unstructured, before.key()
	}
	if after != nil {
		after.SetResourceVersion(strconv.FormatInt(w.revision, 10))
		w.after = newRecord(after)
		w.key = w.after.key()
	}
	c := s.collection(resource)
	if c.records[w.key] != before {
		return nil, errStale
	}
	c.records[w.key] = w.after
	if after == nil {
		delete(c.records, w.key)
		s.deleted.Insert(before.GroupVersionKind().GroupKind())
	}
	c.history = append(c.history, w)
	s.history = append(s.history, w)
	close(c.changed)
	c.changed = make(chan struct{})
	if w.mayNeedCleanup() {
		s.signalCleanup()
	}
	return w.after, nil
}

// mayNeedCleanup reports whether a write can give the controllers something to do.
func (w *write) mayNeedCleanup() bool {
	switch {
	case w.New == nil || w.New.GetDeletionTimestamp() != nil:
		return true
	case w.Old == nil:
		return len(w.New.GetOwnerReferences()) > 0
	}
	return !reflect.DeepEqual(w.Old.GetOwnerReferences(), w.New.GetOwnerReferences())
}

func (s *store) newCleanupSignal() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	signal := make(chan struct{}, 1)
	s.signals = append(s.signals, signal)
	return signal
}

func (s *store) signalCleanup() {
	for _, signal := range s.signals {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}

func (s *store) changes() []Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := make([]Change, len(s.history))
	for i, w := range s.history {
		changes[i] = w.Change
	}
	return changes
}

func (s *store) deletedKinds() []schema.GroupKind {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deleted.UnsortedList()
}

// nextSerial numbers UIDs and generated names, so that they are the same in every run.
func (s *store) nextSerial() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	return s.serial
}

func (s *store) newUID() types.UID {
	return types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", s.nextSerial()))
}

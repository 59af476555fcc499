package kube

import "sync"

// Memo makes the read for each key once, however many ask at the same time, and keeps a failure too. The zero value is ready.
type Memo[K comparable, V any] struct{ reads sync.Map }

// Get returns what read gave when the key was first asked for.
func (m *Memo[K, V]) Get(key K, read func() (V, error)) (V, error) {
	once, _ := m.reads.LoadOrStore(key, Once(read))
	return once.(func() (V, error))()
}

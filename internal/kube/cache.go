package kube

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// relist is the wait after a watch has broken. It stays short, because verdicts wait for the watch.
var relist = wait.Backoff{Duration: reconnect / 25, Cap: reconnect / 2, Steps: 5, Factor: 2, Jitter: 1}

// Cache follows a Source. Only a live read proves that an object is absent.
type Cache[T any] struct {
	*connection

	mu        sync.RWMutex
	items     map[string]T
	listeners []func(key string)
}

// Follow starts a cache that lives until ctx ends. Its keys are "namespace/name" or "name".
func (s Source[T]) Follow(ctx context.Context) *Cache[T] {
	return s.FollowOnly(ctx, func(T) bool { return true })
}

// FollowOnly is Follow for a cache that has only the summaries that are wanted.
func (s Source[T]) FollowOnly(ctx context.Context, wanted func(T) bool) *Cache[T] {
	c := &Cache[T]{connection: newConnection()}
	f := &follower[T]{Source: s, cache: c, wanted: wanted}
	options := cache.ReflectorOptions{TypeDescription: reflect.TypeFor[T]().String(), Backoff: new(relist)}
	go cache.NewReflectorWithOptions(f, nil, f, options).RunWithContext(ctx)
	return c
}

// Synced reports whether the first list has arrived.
func (c *Cache[T]) Synced() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.items != nil
}

// Get returns the summary under key.
func (c *Cache[T]) Get(key string) (T, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	item, found := c.items[key]
	return item, found
}

// All returns every summary, in the order of their keys, so that a verdict is worded the same way each time.
func (c *Cache[T]) All() []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	all := make([]T, 0, len(c.items))
	for _, key := range slices.Sorted(maps.Keys(c.items)) {
		all = append(all, c.items[key])
	}
	return all
}

// OnChange calls listener, which must not block, whenever a summary appears, changes or goes.
func (c *Cache[T]) OnChange(listener func(key string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
}

// change edits the items under the lock, and then tells the listeners of the keys that apply returns.
func (c *Cache[T]) change(apply func() (keys []string)) {
	c.mu.Lock()
	keys := apply()
	listeners := c.listeners
	c.mu.Unlock()
	for _, key := range keys {
		for _, listener := range listeners {
			listener(key)
		}
	}
}

// follower is both ends of a reflector: the lister and the store. It summarises each page as it
// arrives. An informer shrinks objects only once it has the whole list; BenchmarkFirstList compares them.
type follower[T any] struct {
	Source[T]
	cache  *Cache[T]
	wanted func(T) bool
	listed map[string]T
}

func keyOf(object metav1.Object) string { return text.Name(object.GetNamespace(), object.GetName()) }

func (f *follower[T]) IsWatchListSemanticsUnSupported() bool { return true }

func (f *follower[T]) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

func (f *follower[T]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

func (f *follower[T]) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	listed := map[string]T{}
	last, err := f.pages(ctx, func(object metav1.Object) {
		if item := f.summarise(object); f.wanted(item) {
			listed[keyOf(object)] = item
		}
	}, never)
	f.listed = listed
	f.cache.noteDown(err)
	return &internalversion.List{ListMeta: last}, err
}

func (f *follower[T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.LabelSelector = f.options.LabelSelector
	options.FieldSelector = f.options.FieldSelector
	started, err := f.watch(ctx, options)
	if err != nil {
		f.cache.noteDown(err)
		return nil, err
	}
	f.cache.noteUp()
	return notedWatch{Interface: started, connection: f.cache.connection}, nil
}

func (f *follower[T]) Replace([]any, string) error {
	f.cache.change(func() (keys []string) {
		before := f.cache.items
		f.cache.items = f.listed
		for key, item := range f.listed {
			if old, found := before[key]; !found || !reflect.DeepEqual(old, item) {
				keys = append(keys, key)
			}
			delete(before, key)
		}
		return slices.AppendSeq(keys, maps.Keys(before))
	})
	return nil
}

func (f *follower[T]) Add(object any) error { return f.Update(object) }

func (f *follower[T]) Update(object any) error {
	key := keyOf(object.(metav1.Object))
	item := f.summarise(object.(metav1.Object))
	if !f.wanted(item) {
		return f.Delete(object)
	}
	f.cache.change(func() []string {
		if old, found := f.cache.items[key]; found && reflect.DeepEqual(old, item) {
			return nil
		}
		f.cache.items[key] = item
		return []string{key}
	})
	return nil
}

func (f *follower[T]) Delete(object any) error {
	key := keyOf(object.(metav1.Object))
	f.cache.change(func() []string {
		if _, found := f.cache.items[key]; !found {
			return nil
		}
		delete(f.cache.items, key)
		return []string{key}
	})
	return nil
}

func (f *follower[T]) Resync() error { return nil }

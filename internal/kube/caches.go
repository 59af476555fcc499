package kube

import (
	"context"
	"slices"
)

// Caches are several caches read as one collection.
type Caches[T any] []*Cache[T]

// FollowAll starts a cache for each source.
func FollowAll[T any](ctx context.Context, sources []Source[T]) Caches[T] {
	caches := make(Caches[T], len(sources))
	for i, source := range sources {
		caches[i] = source.Follow(ctx)
	}
	return caches
}

// Synced reports whether every cache has had its first list.
func (cs Caches[T]) Synced() bool {
	return !slices.ContainsFunc(cs, func(c *Cache[T]) bool { return !c.Synced() })
}

// All returns every summary, one cache after another.
func (cs Caches[T]) All() []T {
	lists := make([][]T, len(cs))
	for i, c := range cs {
		lists[i] = c.All()
	}
	return slices.Concat(lists...)
}

// OnChange adds a listener to every cache.
func (cs Caches[T]) OnChange(listener func(key string)) {
	for _, c := range cs {
		c.OnChange(listener)
	}
}

// Await returns an error unless every cache hears of changes. It waits for a watch that may only be reconnecting.
func (cs Caches[T]) Await(ctx context.Context) error {
	for _, c := range cs {
		if err := c.Await(ctx); err != nil {
			return err
		}
	}
	return nil
}

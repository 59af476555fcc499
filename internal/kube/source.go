package kube

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

type client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Source is a collection of objects, each reduced to a T as it arrives. The same Source serves a
// live read and a cache.
type Source[T any] struct {
	list      func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch     func(context.Context, metav1.ListOptions) (watch.Interface, error)
	summarise func(metav1.Object) T
	options   metav1.ListOptions
}

// NewSource reads through a typed, dynamic or metadata client.
func NewSource[O metav1.Object, L runtime.Object, T any](c client[L], summarise func(O) T) Source[T] {
	return Source[T]{
		list:      func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, o) },
		watch:     c.Watch,
		summarise: func(object metav1.Object) T { return summarise(object.(O)) },
		options:   metav1.ListOptions{Limit: 500},
	}
}

// Whole is the summary that keeps the object.
func Whole[O any](object O) O { return object }

// Labelled narrows the source by a label selector.
func (s Source[T]) Labelled(selector string) Source[T] {
	s.options.LabelSelector = selector
	return s
}

// Named narrows the source to one object, which RBAC can grant by resourceNames.
func (s Source[T]) Named(name string) Source[T] {
	s.options.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	return s
}

// Paged sets how many whole objects are in memory at once.
func (s Source[T]) Paged(size int64) Source[T] {
	s.options.Limit = size
	return s
}

// List reads the collection live. On an error it also returns the pages that came before.
func (s Source[T]) List(ctx context.Context) ([]T, error) {
	var all []T
	err := s.Each(ctx, func(item T) { all = append(all, item) })
	return all, err
}

// Each reads the collection live and keeps nothing.
func (s Source[T]) Each(ctx context.Context, visit func(T)) error {
	_, err := s.pages(ctx, func(object metav1.Object) { visit(s.summarise(object)) })
	return err
}

func (s Source[T]) pages(ctx context.Context, visit func(metav1.Object)) (resourceVersion string, err error) {
	options := s.options
	for {
		page, err := s.list(ctx, options)
		if err != nil {
			return "", err
		}
		// With allocation, so that a kept item does not pin its whole page.
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			visit(item.(metav1.Object))
			return nil
		})
		if err != nil {
			return "", err
		}
		list := page.(metav1.ListInterface)
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

// ListAll reads several sources live, as one collection.
func ListAll[T any](ctx context.Context, sources []Source[T]) ([]T, error) {
	lists := make([][]T, len(sources))
	var group errgroup.Group
	for i, source := range sources {
		group.Go(func() (err error) { lists[i], err = source.List(ctx); return err })
	}
	err := group.Wait()
	return slices.Concat(lists...), err
}

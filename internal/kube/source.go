package kube

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	// options are those of the first page. Later ones hold up to maxLimit objects.
	options  metav1.ListOptions
	maxLimit int64
	ahead    bool
}

// NewSource reads through a typed, dynamic or metadata client.
func NewSource[O metav1.Object, L runtime.Object, T any](c client[L], summarise func(O) T) Source[T] {
	return Source[T]{
		list:      func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, o) },
		watch:     c.Watch,
		summarise: func(object metav1.Object) T { return summarise(object.(O)) },
		options:   metav1.ListOptions{Limit: 500},
		maxLimit:  500,
	}
}

// NewListSource reads through a function. It cannot serve a cache.
func NewListSource[O metav1.Object](list func(context.Context, metav1.ListOptions) (runtime.Object, error)) Source[O] {
	return Source[O]{list: list, summarise: func(object metav1.Object) O { return object.(O) }}.Paged(500)
}

// Whole is the summary that keeps the object.
func Whole[O any](object O) O { return object }

// MetadataOf is the metadata of a resource's objects in a namespace, or in all for "".
func (c *Clients) MetadataOf(resource schema.GroupVersionResource, namespace string) Source[*metav1.PartialObjectMetadata] {
	return NewSource(c.Metadata.Resource(resource).Namespace(namespace), Whole[*metav1.PartialObjectMetadata])
}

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

// Paged sets how many objects a page holds at most. A page of large objects holds fewer.
func (s Source[T]) Paged(size int64) Source[T] {
	s.options.Limit = size
	s.maxLimit = size
	return s
}

// FirstPage sets the size of the first page alone, for a reader that may need no more.
func (s Source[T]) FirstPage(size int64) Source[T] {
	s.options.Limit = size
	return s
}

// Ahead has each page read while the one before is visited.
func (s Source[T]) Ahead() Source[T] {
	s.ahead = true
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
	_, err := s.Until(ctx, visit, never)
	return err
}

// Until is Each, but ends after the first page at which enough holds. It reports whether pages were left.
func (s Source[T]) Until(ctx context.Context, visit func(T), enough func() bool) (more bool, err error) {
	last, err := s.Scan(ctx, visit, enough)
	return last.Continue != "", err
}

// Scan is Until, but returns the metadata of the last page that it read.
func (s Source[T]) Scan(ctx context.Context, visit func(T), enough func() bool) (metav1.ListMeta, error) {
	return s.pages(ctx, func(object metav1.Object) { visit(s.summarise(object)) }, enough)
}

func never() bool { return false }

// pages returns the metadata of the last page that it read.
func (s Source[T]) pages(ctx context.Context, visit func(metav1.Object), enough func() bool) (metav1.ListMeta, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := s.options
	for next := s.request(ctx, options); ; {
		page, err := next()
		if err != nil {
			return metav1.ListMeta{}, err
		}
		list := page.list.(metav1.ListInterface)
		options.Continue = list.GetContinue()
		options.Limit = page.nextLimit
		if options.Continue != "" {
			next = s.request(ctx, options)
		}
		// With allocation, so that a kept item does not pin its whole page.
		err = meta.EachListItemWithAlloc(page.list, func(item runtime.Object) error {
			visit(item.(metav1.Object))
			return nil
		})
		if err != nil {
			return metav1.ListMeta{}, err
		}
		if options.Continue == "" || enough() {
			return metav1.ListMeta{ResourceVersion: list.GetResourceVersion(), Continue: options.Continue}, nil
		}
	}
}

// request returns a function that gives a page. A source that reads ahead starts on it at once.
func (s Source[T]) request(ctx context.Context, options metav1.ListOptions) func() (page, error) {
	read := Once(func() (page, error) { return s.readPage(ctx, options) })
	if s.ahead {
		go func() { _, _ = read() }()
	}
	return read
}

// ListAll reads several sources live, as one collection.
func ListAll[T any](ctx context.Context, sources []Source[T]) ([]T, error) {
	lists := make([][]T, len(sources))
	failures := make([]error, len(sources))
	InParallel(len(sources), func(i int) {
		lists[i], failures[i] = sources[i].List(ctx)
	})
	return slices.Concat(lists...), cmp.Or(failures...)
}

package backup

import "github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"

// A batch is full at either limit. Decoded, an object takes up to twenty times its size as JSON.
const (
	batchObjects = 200
	batchBytes   = 2 << 20
)

// Batch collects objects and hands them over a part at a time, which bounds memory.
type Batch struct {
	use     func([]*objects.Object) error
	objects []*objects.Object
	bytes   int
}

// NewBatch makes a batch that calls use whenever it is full.
func NewBatch(use func([]*objects.Object) error) *Batch { return &Batch{use: use} }

// Add adds an object, and returns the error of use if that fills the batch.
func (b *Batch) Add(object *objects.Object) error {
	size, _ := measure(object.Object)
	b.objects = append(b.objects, object)
	b.bytes += size
	if len(b.objects) < batchObjects && b.bytes < batchBytes {
		return nil
	}
	return b.Flush()
}

// Flush hands over what is left.
func (b *Batch) Flush() error {
	all := b.objects
	b.objects = nil
	b.bytes = 0
	if len(all) == 0 {
		return nil
	}
	return b.use(all)
}

// measure returns about the size of a value as JSON, and how deeply it is nested.
func measure(value any) (size, depth int) {
	const perValue = 8
	add := func(child any) {
		childSize, childDepth := measure(child)
		size += childSize
		depth = max(depth, childDepth+1)
	}
	switch value := value.(type) {
	case string:
		size = len(value)
	case []any:
		for _, item := range value {
			add(item)
		}
	case map[string]any:
		for key, member := range value {
			size += len(key)
			add(member)
		}
	}
	return size + perValue, depth
}

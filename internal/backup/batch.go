package backup

import "github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"

// A batch is full at either limit.
const (
	batchObjects = 200
	batchBytes   = 2 << 20
)

// Batch collects objects and hands them over a part at a time, which bounds memory.
type Batch struct {
	use     func([]*objects.Packed) error
	objects []*objects.Packed
	bytes   int
}

// NewBatch makes a batch that calls use whenever it is full.
func NewBatch(use func([]*objects.Packed) error) *Batch { return &Batch{use: use} }

// Add adds an object, and returns the error of use if that fills the batch.
func (b *Batch) Add(object *objects.Packed) error {
	b.objects = append(b.objects, object)
	b.bytes += object.Size()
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

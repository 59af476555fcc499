package objects

import (
	"bytes"
	"compress/flate"
	"io"
	"sync"
	"unique"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// blockSize is enough for objects of one kind to compress well together, and quick to open for one of them.
const blockSize = 128 << 10

// Shelf compresses the JSON of objects that are kept for a while, so that a command can hold all of a cluster's.
// The zero value is ready, and safe for concurrent use.
type Shelf struct {
	mu         sync.Mutex
	open       *block
	compressor *flate.Writer
}

// block is the JSON of some objects: plain while it is being filled, and then compressed.
type block struct {
	mu                sync.Mutex
	plain, compressed []byte
	size              int
	// opened is the plain form of a compressed block, until the next garbage collection.
	opened weak.Pointer[[]byte]
}

// Shelved is an object on a Shelf. Only what identifies it is decoded, which takes a quarter of the memory of a Packed.
type Shelved struct {
	scope     unique.Handle[scope]
	name      string
	uid       types.UID
	hasOwners bool
	block     *block
	from, to  int32
}

// scope is what many objects have in common.
type scope struct {
	kind      schema.GroupVersionKind
	namespace string
}

// GroupVersionKind is that of the object's JSON.
func (s *Shelved) GroupVersionKind() schema.GroupVersionKind { return s.scope.Value().kind }

// GetNamespace is empty for a cluster-scoped object.
func (s *Shelved) GetNamespace() string { return s.scope.Value().namespace }

// GetName is empty for a manifest with generateName.
func (s *Shelved) GetName() string { return s.name }

// GetUID is empty for most manifests.
func (s *Shelved) GetUID() types.UID { return s.uid }

// GetOwnerReferences opens only an object that has some.
func (s *Shelved) GetOwnerReferences() []metav1.OwnerReference {
	if !s.hasOwners {
		return nil
	}
	return s.Open().OwnerReferences
}

// Open decodes the metadata again. It is quickest on objects in the order in which they were added.
func (s *Shelved) Open() *Packed {
	p, err := pack(s.block.bytes()[s.from:s.to:s.to])
	if err != nil {
		panic("an object that was decoded once does not decode again: " + err.Error())
	}
	return p
}

// Add puts a copy of an object on the shelf.
func (s *Shelf) Add(p *Packed) *Shelved {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = &block{}
	}
	b := s.open
	b.mu.Lock()
	defer b.mu.Unlock()
	shelved := &Shelved{
		scope: unique.Make(scope{kind: p.GroupVersionKind(), namespace: p.Namespace}),
		name:  p.Name, uid: p.UID, hasOwners: len(p.OwnerReferences) > 0,
		block: b, from: int32(len(b.plain)), to: int32(len(b.plain) + p.Size()),
	}
	b.plain = append(b.plain, p.JSON()...)
	if len(b.plain) >= blockSize {
		s.compress(b)
		s.open = nil
	}
	return shelved
}

// compress has no error to handle: the level is valid, and a buffer takes every write.
func (s *Shelf) compress(b *block) {
	var out bytes.Buffer
	if s.compressor == nil {
		s.compressor, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	s.compressor.Reset(&out)
	_, _ = s.compressor.Write(b.plain)
	_ = s.compressor.Close()
	b.compressed = bytes.Clone(out.Bytes())
	b.size = len(b.plain)
	b.plain = nil
}

func (b *block) bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.compressed == nil {
		return b.plain
	}
	if opened := b.opened.Value(); opened != nil {
		return *opened
	}
	plain := make([]byte, b.size)
	if _, err := io.ReadFull(flate.NewReader(bytes.NewReader(b.compressed)), plain); err != nil {
		panic("a block that was compressed in memory does not open: " + err.Error())
	}
	b.opened = weak.Make(&plain)
	return plain
}

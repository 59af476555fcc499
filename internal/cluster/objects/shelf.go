package objects

import (
	"bytes"
	"compress/flate"
	"io"
	"sync"
	"weak"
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

// Add moves an object's JSON onto the shelf, and returns the object.
func (s *Shelf) Add(p *Packed) *Packed {
	raw := p.JSON()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = &block{}
	}
	b := s.open
	b.mu.Lock()
	defer b.mu.Unlock()
	p.block = b
	p.from = int32(len(b.plain))
	b.plain = append(b.plain, raw...)
	p.to = int32(len(b.plain))
	if len(b.plain) >= blockSize {
		s.compress(b)
		s.open = nil
	}
	return p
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

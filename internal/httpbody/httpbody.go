// Package httpbody reads the bodies of requests within a limit of size and of memory.
package httpbody

import (
	"bytes"
	"fmt"
	"net/http"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A small body never waits behind a large one: the API server sends one object at a time, and
// those calls are the ones that users wait for.
const (
	small       = 1 << 20
	smallBudget = 16 << 20
	// pooled keeps the buffers of ordinary batches for reuse, and lets rare huge ones go.
	pooled = 16 << 20
)

// Reader admits bodies up to a limit, and only as many large ones at once as add up to that limit.
type Reader struct {
	limit          int64
	smalls, larges *semaphore.Weighted
	buffers        [2]sync.Pool
}

// New makes a Reader for bodies of at most limit bytes.
func New(limit int64) *Reader {
	return &Reader{limit: limit, smalls: semaphore.NewWeighted(smallBudget), larges: semaphore.NewWeighted(limit)}
}

// With calls use with the request's body, which is valid only during the call. If the body cannot be
// had, it answers the request itself and returns false.
func (b *Reader) With(w http.ResponseWriter, r *http.Request, use func(body []byte)) bool {
	size := r.ContentLength
	if size > b.limit {
		http.Error(w, fmt.Sprintf("the review is larger than the limit of %d MiB", b.limit>>20), http.StatusRequestEntityTooLarge)
		return false
	}
	if size < 0 {
		// The API server always states a length, and without one no room can be set aside.
		http.Error(w, "a review needs a Content-Length", http.StatusLengthRequired)
		return false
	}
	budget := b.smalls
	pool := &b.buffers[0]
	if size > small {
		budget = b.larges
		pool = &b.buffers[1]
	}
	if err := budget.Acquire(r.Context(), size); err != nil {
		http.Error(w, "the caller gave up while other reviews were served", http.StatusServiceUnavailable)
		return false
	}
	defer budget.Release(size)
	if size > pooled {
		// Collected before the next one is let in, or the two would be in memory together.
		defer runtime.GC()
		return read(w, r, &bytes.Buffer{}, use)
	}
	buffer, reused := pool.Get().(*bytes.Buffer)
	if !reused {
		buffer = &bytes.Buffer{}
	}
	defer pool.Put(buffer)
	return read(w, r, buffer, use)
}

func read(w http.ResponseWriter, r *http.Request, buffer *bytes.Buffer, use func([]byte)) bool {
	buffer.Reset()
	buffer.Grow(int(r.ContentLength) + bytes.MinRead)
	if _, err := buffer.ReadFrom(r.Body); err != nil {
		http.Error(w, "reading the review: "+err.Error(), http.StatusBadRequest)
		return false
	}
	use(buffer.Bytes())
	return true
}

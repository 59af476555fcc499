package memcluster

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

// watchStream is the body of a watch. It reads the store's history as its client reads it, and so needs no goroutine.
type watchStream struct {
	server   *Server
	request  Request
	selected selection
	// revision is that of the last write that the stream has looked at.
	revision int64
	pending  bytes.Buffer
	ended    <-chan struct{}
	end      context.CancelFunc
}

func (op *operation) watch(ctx context.Context) error {
	selected, err := op.selection()
	if err != nil {
		return err
	}
	query := op.URL.Query()
	if query.Has("sendInitialEvents") {
		// An informer then lists first, as it does against an older API server.
		return apierrors.NewBadRequest("sendInitialEvents is not supported")
	}
	stream := &watchStream{server: op.server, request: op.Request, selected: selected}
	if seconds, _ := strconv.Atoi(query.Get("timeoutSeconds")); seconds > 0 {
		ctx, stream.end = context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
	} else {
		ctx, stream.end = context.WithCancel(ctx)
	}
	stream.ended = ctx.Done()
	if stream.revision, _ = strconv.ParseInt(query.Get("resourceVersion"), 10, 64); stream.revision == 0 {
		stream.revision = op.store.revision()
		for _, existing := range op.store.listBefore(op.resource(), func(w *write) bool { return w.revision > stream.revision }) {
			stream.add(&write{after: existing})
		}
	}

	c := op.server.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watches[stream] = true
	op.response.stream = stream
	return nil
}

func (s *watchStream) Read(buffer []byte) (int, error) {
	for s.pending.Len() == 0 {
		if !s.advance() {
			return 0, io.EOF
		}
	}
	return s.pending.Read(buffer)
}

func (s *watchStream) Close() error {
	s.end()
	c := s.server.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watches, s)
	return nil
}

// advance waits for the next write, or for the server's lag behind it. It returns false once the watch has ended.
func (s *watchStream) advance() bool {
	next, changed := s.server.cluster.store.next(s.request.Resource.GroupResource(), s.revision)
	var due <-chan time.Time
	if next != nil {
		due = time.After(time.Until(next.Time.Add(s.server.lag.Watch)))
	}
	select {
	case <-s.ended:
		return false
	case <-s.server.cluster.stopped:
		return false
	case <-changed:
	case <-due:
		s.revision = next.revision
		s.add(next)
	}
	return true
}

// add queues the event for a write. An object that enters or leaves the selection is added or deleted.
func (s *watchStream) add(w *write) {
	wasSelected, isSelected := s.selected.has(w.before), s.selected.has(w.after)
	eventType, object := watch.Modified, w.after
	switch {
	case !wasSelected && !isSelected:
		return
	case !wasSelected:
		eventType = watch.Added
	case !isSelected:
		last := w.before.DeepCopy()
		last.SetResourceVersion(strconv.FormatInt(w.revision, 10))
		eventType, object = watch.Deleted, newRecord(last)
	}
	fmt.Fprintf(&s.pending, "{\"type\":%q,\"object\":%s}\n", eventType, object.encodeFor(s.request))
}

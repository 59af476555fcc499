package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxPageBytes is the most that a page of several objects may weigh. The API server limits a page
// only by count, and one object can be a thousand times the size of another.
const maxPageBytes = 2 << 20

var errPageTooLarge = errors.New("the page is too large")

// meter limits the response to one list request, and tells its size afterwards.
type meter struct {
	limited bool
	size    int64
}

type meterKey struct{}

// meteredTransport applies the meter in a request's context, if there is one.
type meteredTransport struct{ next http.RoundTripper }

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	m, found := request.Context().Value(meterKey{}).(*meter)
	if err != nil || !found {
		return response, err
	}
	// Read here, because client-go would log a body that fails halfway.
	var source io.Reader = response.Body
	if m.limited {
		source = io.LimitReader(source, maxPageBytes+1)
	}
	body, err := io.ReadAll(source)
	_ = response.Body.Close()
	m.size = int64(len(body))
	switch {
	case err != nil:
		return nil, err
	case m.limited && m.size > maxPageBytes:
		return nil, errPageTooLarge
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// page is a part of a list, and the limit that suits objects like these.
type page struct {
	list      runtime.Object
	nextLimit int64
}

// readPage reads the next page, and asks again for fewer objects while it weighs too much.
func (s Source[T]) readPage(ctx context.Context, options metav1.ListOptions) (page, error) {
	for {
		m := &meter{limited: options.Limit > 1}
		list, err := s.list(context.WithValue(ctx, meterKey{}, m), options)
		if errors.Is(err, errPageTooLarge) {
			options.Limit = max(options.Limit/8, 1)
			continue
		}
		fitting := options.Limit * (maxPageBytes * 3 / 4) / max(m.size, 1)
		return page{list: list, nextLimit: min(max(fitting, 1), s.maxLimit)}, err
	}
}

package memtest

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Fault sees a request on its way to the API. It calls forward to let the request through.
type Fault func(r *http.Request, forward http.RoundTripper) (*http.Response, error)

// Faults are the faults between one client and the API.
type Faults struct {
	mu     sync.Mutex
	active []*Fault
}

// Inject adds a fault until it is lifted.
func (f *Faults) Inject(fault Fault) (lift func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.active = append(f.active, &fault)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.active = slices.DeleteFunc(f.active, func(other *Fault) bool { return other == &fault })
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// wrap sends each request through the faults that are active at its start.
func (f *Faults) wrap(api http.RoundTripper) http.RoundTripper {
	return transportFunc(func(r *http.Request) (*http.Response, error) {
		f.mu.Lock()
		faults := slices.Clone(f.active)
		f.mu.Unlock()
		next := api
		for _, fault := range faults {
			forward := next
			next = transportFunc(func(r *http.Request) (*http.Response, error) { return (*fault)(r, forward) })
		}
		return next.RoundTrip(r)
	})
}

// On applies a fault to the requests of one method, watches aside, whose path ends with a suffix.
func On(method, suffix string, fault Fault) Fault {
	return func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, suffix) && !r.URL.Query().Has("watch") {
			return fault(r, forward)
		}
		return forward.RoundTrip(r)
	}
}

// Status answers with an error whose message is "injected fault".
func Status(code int) Fault {
	return func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
		answer := httptest.NewRecorder()
		harness.Status(code)(answer, r, nil)
		return answer.Result(), nil
	}
}

// Hang never answers.
func Hang(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// Before does something, and then lets the request through.
func Before(do func()) Fault {
	return func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
		do()
		return forward.RoundTrip(r)
	}
}

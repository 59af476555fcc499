package inprocess

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/server"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Replica is one running server.
type Replica struct {
	Name string

	lifeguard *Lifeguard
	server    *server.Replica
	// alive ends when the replica's process would.
	alive        context.Context
	exit, resign context.CancelFunc
	resigned     chan struct{}
}

// Start starts a replica that connects as User, and returns once it is ready.
func (l *Lifeguard) Start(name string) *Replica {
	l.t.Helper()
	r := l.Launch(l.cluster.Config(User), server.Options{Identity: name})
	r.AwaitReady()
	return r
}

// Launch starts a replica behind the Service, and waits for nothing. It fills in the namespace and the port of the
// options, and gives the connection the replica's identity as its UserAgent.
func (l *Lifeguard) Launch(connection *rest.Config, options server.Options) *Replica {
	l.t.Helper()
	r := &Replica{Name: options.Identity, lifeguard: l, resigned: make(chan struct{})}
	r.alive, r.exit = context.WithCancel(context.Background())
	connection = rest.CopyConfig(connection)
	connection.UserAgent = r.Name
	connection.Wrap(func(next http.RoundTripper) http.RoundTripper { return mortalTransport{alive: r.alive, next: next} })
	options.Namespace, options.ServicePort = names.Product, 443
	var err error
	r.server, err = server.New(r.alive, connection, l.Config, options)
	harness.Check(l.t, err)

	var campaigning context.Context
	campaigning, r.resign = context.WithCancel(r.alive)
	go func() {
		defer close(r.resigned)
		r.server.Run(campaigning)
	}()
	l.t.Cleanup(r.Kill)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = append(l.running, r)
	return r
}

// Get reads a path of the health listener, such as /metrics.
func (r *Replica) Get(path string) string {
	recorder := httptest.NewRecorder()
	r.server.Health.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	return recorder.Body.String()
}

// IsReady reports whether the replica is ready for good.
func (r *Replica) IsReady() bool { return strings.HasPrefix(r.Get("/readyz"), "ready:") }

// IsInService reports whether the kubelet's probe would pass, which it also does while the replica is on trial.
func (r *Replica) IsInService() bool { return !strings.HasPrefix(r.Get("/readyz"), "waiting:") }

// AwaitReady waits for IsReady, and fails the test after a minute.
func (r *Replica) AwaitReady() {
	r.lifeguard.t.Helper()
	for deadline := time.Now().Add(time.Minute); !r.IsReady(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.lifeguard.t.Fatalf("replica %s is %s", r.Name, r.Get("/readyz"))
		}
	}
}

// Stop takes the replica out of the Service, lets it give up the Lease, and ends it.
func (r *Replica) Stop() {
	r.leaveService()
	r.resign()
	<-r.resigned
	r.exit()
}

// Kill ends the replica as a crash would. It answers no call that is under way, and sends no more requests.
func (r *Replica) Kill() {
	r.exit()
	r.leaveService()
	<-r.resigned
}

func (r *Replica) leaveService() {
	l := r.lifeguard
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = slices.DeleteFunc(l.running, func(other *Replica) bool { return other == r })
}

// ServeHTTP answers a webhook call, or drops its connection if the replica dies first.
func (r *Replica) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	ctx, cancel := context.WithCancel(call.Context())
	defer cancel()
	defer context.AfterFunc(r.alive, cancel)()
	recorder := httptest.NewRecorder()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		r.server.Webhooks.ServeHTTP(recorder, call.WithContext(ctx))
	}()
	select {
	case <-r.alive.Done():
	case <-answered:
	}
	if r.alive.Err() != nil {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(recorder.Code)
	_, _ = recorder.Body.WriteTo(w)
}

// mortalTransport sends nothing for a replica that has died, not even for work that outlives its context.
type mortalTransport struct {
	alive context.Context
	next  http.RoundTripper
}

func (t mortalTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.alive.Err() != nil {
		return nil, errors.New("the replica has exited")
	}
	return t.next.RoundTrip(request)
}

package harness

import (
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Fault sees a request on its way to the real API server. It calls forward to let it through.
type Fault func(w http.ResponseWriter, r *http.Request, forward http.Handler)

// Proxy injects faults between a client and the API server.
type Proxy struct {
	// Config reaches the API server through the proxy, with no credentials.
	Config *rest.Config
	mu     sync.Mutex
	faults []*Fault
}

var quiet = log.New(io.Discard, "", 0)

// forwarderTo passes requests on to one of the cluster's API servers.
func (c *Cluster) forwarderTo(host string) http.Handler {
	c.Helper()
	target, err := url.Parse(host)
	Check(c, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Rest))
	Check(c, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = transport
	forward.FlushInterval = -1
	forward.ErrorLog = quiet
	return forward
}

// NewProxy starts a proxy that forwards everything.
func (c *Cluster) NewProxy() *Proxy {
	c.Helper()
	forward := c.forwarderTo(c.Rest.Host)
	p := &Proxy{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		faults := slices.Clone(p.faults)
		p.mu.Unlock()
		next := forward
		for _, fault := range faults {
			inner := next
			next = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*fault)(w, r, inner) })
		}
		next.ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.Config.ErrorLog = quiet
	server.StartTLS()
	c.Cleanup(func() { _ = server.Config.Close() })
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	p.Config = &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
	return p
}

// Inject adds a fault until it is lifted or the test ends.
func (p *Proxy) Inject(t T, fault Fault) (lift func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, &fault)
	lift = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = slices.DeleteFunc(p.faults, func(other *Fault) bool { return other == &fault })
	}
	t.Cleanup(lift)
	return lift
}

// On applies a fault to the requests of one method, watches aside, whose path ends with a suffix.
func On(method, suffix string, fault Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, suffix) && !r.URL.Query().Has("watch") {
			fault(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	}
}

// Status answers with an error, as the API server words one.
func Status(code int) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		status := apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "", 0, false).ErrStatus
		status.Kind = "Status"
		status.APIVersion = "v1"
		status.Message = "injected fault"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(status)
	}
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

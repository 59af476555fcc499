package memtest

import (
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/server"
	"github.com/crd-lifeguard/crd-lifeguard/test/inprocess"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

// Lifeguard is the installed chart, with one replica.
type Lifeguard struct {
	*inprocess.Replica
	// Faults apply to the replica's requests.
	Faults

	chart *inprocess.Lifeguard
	api   *memcluster.Cluster
}

// InstallLifeguard installs the chart with values in YAML, and starts its replica.
func (c *Cluster) InstallLifeguard(values string) {
	c.Helper()
	c.Lifeguard = &Lifeguard{chart: inprocess.Install(c.T, c.API, values), api: c.API}
	c.Lifeguard.Start()
}

// Start starts a new replica after Stop or Kill, and returns once it is ready.
func (l *Lifeguard) Start() {
	connection := l.api.Config(inprocess.User)
	connection.Wrap(l.wrap)
	l.Replica = l.chart.Launch(connection, server.Options{Identity: "only"})
	l.AwaitReady()
	Settle()
}

// FreezeWatches has the replica's watches of some resources stay open and tell of nothing more, as if they lagged without end.
func (l *Lifeguard) FreezeWatches(resources ...string) {
	l.reconnectThrough(resources, func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.URL.RawQuery += "&labelSelector=no-object-has-this-label"
		return forward.RoundTrip(r)
	})
}

// BreakWatches ends the replica's watches of some resources, and fails new ones until mend is called.
func (l *Lifeguard) BreakWatches(resources ...string) (mend func()) {
	return l.reconnectThrough(resources, Status(http.StatusServiceUnavailable))
}

func (l *Lifeguard) reconnectThrough(resources []string, fault Fault) (lift func()) {
	lift = l.Inject(func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
		if r.URL.Query().Has("watch") && slices.Contains(resources, path.Base(r.URL.Path)) {
			return fault(r, forward)
		}
		return forward.RoundTrip(r)
	})
	l.api.BreakWatches(func(watch memcluster.Request) bool { return slices.Contains(resources, watch.Resource.Resource) })
	// client-go waits up to two seconds before it watches again.
	time.Sleep(3 * time.Second)
	return lift
}

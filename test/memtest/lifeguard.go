package memtest

import (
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

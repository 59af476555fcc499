package harness

import (
	"strings"
	"time"
)

// Pair is lifeguard as the chart runs it by default: two replicas behind the Service. The first is
// Lifeguard's Replica.
type Pair struct {
	*Lifeguard
	Second *Replica

	toAPIServer *distance
}

// InstallPair installs the chart with values in YAML, and starts two replicas behind one Proxy. The Service's
// port gives new connections to each running replica in turn, as kube-proxy would.
func (c *Cluster) InstallPair(values string) *Pair {
	c.Helper()
	pair := &Pair{toAPIServer: &distance{}}
	proxy := c.NewProxy()
	distantPort := FreePort(c)
	relay(c, distantPort, []string{strings.TrimPrefix(proxy.Config.Host, "https://")}, pair.toAPIServer.carry)
	proxy.Config.Host = "https://" + Loopback(distantPort)

	pair.Lifeguard = c.InstallChart(values, proxy)
	first, second := FreePort(c), FreePort(c)
	relay(c, pair.Port, []string{Loopback(first), Loopback(second)}, carryAtOnce)
	pair.Replica = pair.Launch(first)
	pair.Second = pair.Launch(second)
	pair.AwaitReadiness("ready")
	pair.Second.AwaitReadiness("ready")
	return pair
}

// SetRoundTrip moves the API server away from both replicas. From now on each of their requests takes that much
// longer, and each watch event arrives half of it later. Other clients, and calls to the webhooks, are not delayed.
func (p *Pair) SetRoundTrip(roundTrip time.Duration) {
	p.toAPIServer.roundTrip.Store(int64(roundTrip))
}

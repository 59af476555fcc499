package harness

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Replica is one server process.
type Replica struct {
	*Process
	Port, HealthPort int

	cluster *Cluster
	log     string
	program string
	args    []string
}

// StartReplica starts a server on a port and waits until it is ready.
func (l *Lifeguard) StartReplica(port int, args ...string) *Replica {
	l.cluster.Helper()
	r := l.Launch(port, args...)
	r.AwaitReadiness("ready")
	return r
}

// Launch starts a server on a port, and waits for nothing.
func (l *Lifeguard) Launch(port int, args ...string) *Replica {
	c := l.cluster
	c.Helper()
	r := &Replica{cluster: c, Port: port, HealthPort: FreePort(c), log: filepath.Join(c.Dir, fmt.Sprintf("lifeguard-%d.log", port))}
	r.args = slices.Concat(l.args, args, []string{"-identity", strconv.Itoa(port), "-address", Loopback(port), "-health-address", Loopback(r.HealthPort)})
	r.program = Program(c, names.Product)
	if os.Getenv("LIFEGUARD_RACE") != "" {
		r.program = racingServer(c)
	}
	if l.MemoryCap > 0 {
		r.program, r.args = Capped(l.MemoryCap, r.program, r.args...)
	}
	r.Process = Spawn(c, r.log, r.program, r.args...)
	c.Cleanup(func() {
		if _, report, raced := strings.Cut(r.Log(), "WARNING: DATA RACE"); raced {
			c.Fatalf("the server had a data race:%.5000s", report)
		}
		if c.Failed() {
			c.Logf("the end of lifeguard's log:\n%s", tail(r.Log()))
		}
	})
	return r
}

// Restart starts the replica again, after killing it if it still runs.
func (r *Replica) Restart() {
	r.cluster.Helper()
	r.Kill()
	r.Process = Spawn(r.cluster, r.log, r.program, r.args...)
	r.AwaitReadiness("ready")
}

// Readiness is what /readyz says before its reason, or "" if the replica does not answer.
func (r *Replica) Readiness() string {
	body, _ := r.Get("/readyz")
	state, _, _ := strings.Cut(body, ":")
	return state
}

// AwaitReadiness waits until /readyz says so.
func (r *Replica) AwaitReadiness(want string) {
	r.cluster.Helper()
	r.Await(r.cluster, func() error {
		body, err := r.Get("/readyz")
		return Unless(strings.HasPrefix(body, want+":"), "it is not %s: %s %v", want, body, err)
	})
}

// HasMetric reports whether the metrics have a line, which is given without the product's prefix.
func (r *Replica) HasMetric(line string) bool {
	metrics, _ := r.Get("/metrics")
	return strings.Contains(metrics, "\ncrd_lifeguard_"+line+"\n")
}

// AwaitMetric waits for such a line.
func (r *Replica) AwaitMetric(line string) {
	r.cluster.Helper()
	r.Await(r.cluster, func() error { return Unless(r.HasMetric(line), "the metrics lack %s", line) })
}

// Get reads a path of the health listener.
func (r *Replica) Get(path string) (string, error) { return GetLocal(r.HealthPort, path) }

// GetLocal reads a path from a plain HTTP server on loopback.
func GetLocal(port int, path string) (string, error) {
	response, err := http.Get("http://" + Loopback(port) + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = Unless(response.StatusCode == http.StatusOK, "%s: %s", response.Status, body)
	}
	return string(body), err
}

package e2e

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const (
	// Most tests share a cluster, each with an API group and a namespace of its own. They leave their CRDs and
	// releases behind, which slows every request, so a new cluster takes over after testsPerCluster.
	testsPerCluster = 40
	// The server may release the finalizer of the first safeGroups policy groups.
	safeGroups = 100
)

// sharedCluster lives until the last of its tests has ended.
type sharedCluster struct {
	*harness.Session
	start func() (*harness.Cluster, *harness.Lifeguard)
	stop  func()

	mu       sync.Mutex
	cleanups []func()
	ended    atomic.Int32
}

func newSharedCluster(install func(*harness.Cluster) *harness.Lifeguard) *sharedCluster {
	s := &sharedCluster{Session: session}
	s.start = sync.OnceValues(func() (*harness.Cluster, *harness.Lifeguard) {
		c := harness.Start(s)
		return c, install(c)
	})
	s.stop = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	})
	session.Cleanup(s.stop)
	return s
}

// Cleanup registers a function for the cluster's end.
func (s *sharedCluster) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

func sharedValues() string {
	values := quickValues + `
verdictTimeout: 8s
safeFinalizers:
`
	for i := range safeGroups {
		values += fmt.Sprintf("- {crd: clusterimagepolicies.policy.t%[1]d.example, finalizer: clusterimagepolicies.policy.t%[1]d.example}\n", i)
	}
	return values
}

// pool hands one shared cluster after another to its tests.
type pool struct {
	install func(*harness.Cluster) *harness.Lifeguard

	mu      sync.Mutex
	tests   int
	current *sharedCluster
}

var (
	removals    = &pool{install: func(c *harness.Cluster) *harness.Lifeguard { return c.InstallPair(sharedValues()).Lifeguard }}
	conversions = &pool{install: func(c *harness.Cluster) *harness.Lifeguard { return c.InstallLifeguard(quickValues) }}
)

// shared runs a test beside others, on a shared cluster with two replicas.
func shared(t *testing.T) (*harness.Cluster, *harness.Lifeguard) {
	t.Helper()
	return removals.join(t)
}

// sharedForConversions is shared for a test that breaks the conversion of a namespaced CRD. While one such CRD
// cannot be listed, no Namespace of its cluster can be deleted, and the plugin cannot tell what an object owns.
func sharedForConversions(t *testing.T) (*harness.Cluster, *harness.Lifeguard) {
	t.Helper()
	return conversions.join(t)
}

func (p *pool) join(t *testing.T) (*harness.Cluster, *harness.Lifeguard) {
	t.Helper()
	t.Parallel()
	p.mu.Lock()
	if p.tests%testsPerCluster == 0 {
		p.current = newSharedCluster(p.install)
	}
	p.tests++
	s := p.current
	p.mu.Unlock()
	t.Cleanup(func() {
		if s.ended.Add(1) == testsPerCluster {
			s.stop()
		}
	})
	c, lifeguard := s.start()
	return c.For(t), lifeguard
}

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
	testsPerCluster = 25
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

func newSharedCluster() *sharedCluster {
	s := &sharedCluster{Session: session}
	s.start = sync.OnceValues(func() (*harness.Cluster, *harness.Lifeguard) {
		c := harness.Start(s)
		return c, c.InstallLifeguard(sharedValues())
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
bookkeeping:
- {crd: widgets.bookkeeping-helm3.example, names: ["default-*"]}
- {crd: widgets.bookkeeping-helm4.example, names: ["default-*"]}
releases:
- {namespace: ignored, name: ignored, ignore: true}
- {namespace: protected, name: protected, protect: true}
- {namespace: declared, name: declared, controls: [widgets.declared.example]}
- {namespace: denied, name: denied, doesNotControl: [widgets.denied.example]}
safeFinalizers:
`
	for i := range safeGroups {
		values += fmt.Sprintf("- {crd: clusterimagepolicies.policy.t%[1]d.example, finalizer: clusterimagepolicies.policy.t%[1]d.example}\n", i)
	}
	return values
}

var sharing struct {
	sync.Mutex
	tests   int
	current *sharedCluster
}

// shared runs a test beside others, on a shared cluster.
func shared(t *testing.T) (*harness.Cluster, *harness.Lifeguard) {
	t.Helper()
	t.Parallel()
	sharing.Lock()
	if sharing.tests%testsPerCluster == 0 {
		sharing.current = newSharedCluster()
	}
	sharing.tests++
	s := sharing.current
	sharing.Unlock()
	t.Cleanup(func() {
		if s.ended.Add(1) == testsPerCluster {
			s.stop()
		}
	})
	c, lifeguard := s.start()
	return c.For(t), lifeguard
}

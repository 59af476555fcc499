package sim

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/server"
	"github.com/crd-lifeguard/crd-lifeguard/test/inprocess"
)

var replicaNames = []string{"replica-1", "replica-2"}

// service is lifeguard's Service with its two pods. Each replica talks to an API server of its own.
type service struct {
	world     *world
	lifeguard *inprocess.Lifeguard

	mu       sync.Mutex
	replicas map[string]*inprocess.Replica
}

func newService(w *world, lifeguard *inprocess.Lifeguard) *service {
	s := &service{world: w, lifeguard: lifeguard, replicas: map[string]*inprocess.Replica{}}
	w.cluster.Route(names.Product, names.Product, s)
	return s
}

func (s *service) launch(name string) {
	i := slices.Index(replicaNames, name)
	skew := []time.Duration{s.world.skew, -s.world.skew}[i]
	replica := s.lifeguard.Launch(s.world.servers[i].Config(inprocess.User), server.Options{
		Identity: name, Now: func() time.Time { return time.Now().Add(skew) },
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicas[name] = replica
}

// running returns the replicas in the order of their names.
func (s *service) running() []*inprocess.Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	var running []*inprocess.Replica
	for _, name := range slices.Sorted(maps.Keys(s.replicas)) {
		running = append(running, s.replicas[name])
	}
	return running
}

// take removes a replica from the Service. It returns nil if that replica is not running.
func (s *service) take(name string) *inprocess.Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	replica := s.replicas[name]
	delete(s.replicas, name)
	return replica
}

func (s *service) startAll() {
	s.world.t.Helper()
	for _, name := range replicaNames {
		s.launch(name)
	}
	for _, replica := range s.running() {
		replica.AwaitReady()
	}
}

func (s *service) stopAll() {
	for _, name := range replicaNames {
		s.take(name).Stop()
	}
}

// crash kills a replica, and starts it again after a while.
func (s *service) crash(name string, down time.Duration) {
	if replica := s.take(name); replica != nil {
		replica.Kill()
		time.Sleep(down)
		s.launch(name)
	}
}

// ServeHTTP hands a webhook call to any replica that is ready. A lost call is cut off before the replica sees it, or
// after it has answered.
func (s *service) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	ready := slices.DeleteFunc(s.running(), func(replica *inprocess.Replica) bool { return !replica.IsInService() })
	if len(ready) == 0 {
		panic(http.ErrAbortHandler)
	}
	d := s.world.dice(call.URL.Path, time.Now().UnixNano())
	replica := pick(d, ready...)
	losesCalls := slices.ContainsFunc(s.world.network.faults.activeOn(replica.Name), func(f fault) bool { return f.kind == lostCalls })
	isLost := losesCalls && d.chance(0.3)
	if !isLost || d.chance(0.5) {
		replica.ServeHTTP(w, call)
	}
	if isLost {
		panic(http.ErrAbortHandler)
	}
}

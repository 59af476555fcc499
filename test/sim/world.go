// Package sim checks lifeguard's promises in a seeded simulation. Two real replicas run against two in-memory API
// servers on the fake clock of testing/synctest. Removers replay what real tools were recorded to send, faults
// strike meanwhile, and afterwards the history is checked. It knows lifeguard only from outside.
package sim

import (
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/inprocess"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

// conditions are what holds for a whole run.
type conditions struct {
	// roundTrip is the time that a request of lifeguard's spends on the network. Its watches lag by half of it.
	roundTrip time.Duration
	// skew is how far each replica's clock is off, the one ahead and the other behind.
	skew time.Duration
	// admitTwice is the share of the users' writes that are admitted a second time.
	admitTwice float64
	// staysAwake keeps the replicas running through the hour after the last removal, which costs about a second.
	// Otherwise they are stopped for that hour.
	staysAwake bool
}

// world is one run of the simulation.
type world struct {
	conditions
	t       *testing.T
	seed    uint64
	cluster *memcluster.Cluster
	servers []*memcluster.Server
	network *network
	service *service
	trace   *trace
	// actors are the goroutines that must end before the history is checked.
	actors    sync.WaitGroup
	operators []*operator
}

// The API servers pick up policies once a second, as kube-apiserver does, each at its own moment. Lifeguard relies on
// them to know a policy a tenth of a second after it is written.
const (
	policyRefresh       = time.Second
	longestAdmissionLag = 80 * time.Millisecond
)

// newWorld makes a cluster with lifeguard's chart. It must be called inside a synctest bubble.
func newWorld(t *testing.T, seed uint64, c conditions) *world {
	t.Helper()
	// The fake clock stops when the test returns, so whatever still sleeps must get the time to end before.
	t.Cleanup(func() { time.Sleep(time.Hour) })
	w := &world{conditions: c, t: t, seed: seed, cluster: memcluster.New(t), trace: newTrace()}
	d := w.dice("servers")
	for _, name := range []string{"api-1", "api-2"} {
		w.servers = append(w.servers, w.cluster.NewServer(name, memcluster.Lag{
			Watch: c.roundTrip/2 + d.upTo(50*time.Millisecond), Admission: d.upTo(longestAdmissionLag),
			PolicyRefresh: policyRefresh, PolicyPhase: d.upTo(policyRefresh),
		}))
	}
	w.network = &network{world: w}
	w.cluster.Intercept(w.network.carry)
	w.service = newService(w, inprocess.Install(t, w.cluster, ""))
	w.cluster.Load(installerKinds(), controllerRights)
	installVeto(w.cluster)
	return w
}

// start starts both replicas, and returns when all operators are guarded. Only then does the network slow down.
func (w *world) start() {
	w.t.Helper()
	w.service.startAll()
	time.Sleep(5*time.Second + 2*w.roundTrip)
	w.network.slowDown()
	w.trace.note("", "lifeguard is ready; %+v", w.conditions)
}

// entryLife is a little more than the longest life of a hold or a pass.
const entryLife = time.Hour + 5*time.Minute

// finish waits for the actors, lets every hold and pass run out, and returns the promises that were broken.
func (w *world) finish() []violation {
	w.t.Helper()
	w.actors.Wait()
	w.network.speedUp()
	if w.staysAwake {
		time.Sleep(entryLife)
	} else {
		// Saves that go on in the background get the time to end.
		time.Sleep(10 * time.Second)
		w.service.stopAll()
		time.Sleep(entryLife)
		w.service.startAll()
		time.Sleep(time.Minute)
	}
	return w.check()
}

// client connects a user to one of the API servers.
func (w *world) client(d dice, user string, groups ...string) dynamic.Interface {
	config := pick(d, w.servers...).Config(user, groups...)
	config.WarningHandler = rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	harness.Check(w.t, err)
	return client
}

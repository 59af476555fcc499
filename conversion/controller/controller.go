// Package controller looks after CRDs whose operator is gone: it adopts them, hands them back, and
// removes safe finalizers. It reads, asks decide/orphan, and acts. It runs on the leader.
package controller

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
)

// Fence keeps lossy writes away from a CRD.
type Fence interface {
	// Available reads live whether the fence can be raised.
	Available(ctx context.Context) (bool, error)
	// Raise returns once the API server enforces the fence on the CRD.
	Raise(ctx context.Context, crd string) error
	Lower(ctx context.Context, crd string) error
}

// Controller is the two loops: triage goes through the caches, and work reads single CRDs live.
type Controller struct {
	Clients   *kube.Clients
	Inventory *cluster.Inventory
	Config    *config.Config
	Fence     Fence
	Saver     *backup.Saver
	// Endpoint has no CA bundle until a certificate has been issued.
	Endpoint func() adoption.Endpoint
	Events   record.EventRecorder
	Metrics  *metrics.Metrics

	triage *kube.Loop
	work   *kube.Loop
	// backOff is the wait after another writer undid an adoption. It doubles each time, because each
	// round of such a fight ends all watches of the CRD.
	backOff *flowcontrol.Backoff

	mu      sync.Mutex
	tracked map[string]*crdState
}

// crdState is what the leader remembers of a CRD that needs attention. All of it may be lost: the next
// leader only waits again.
type crdState struct {
	// The controller's mutex guards these three.
	fingerprint cacheFingerprint
	state       orphan.State
	// unread means that no worker has taken the CRD up yet.
	unread bool

	// Once it has, the CRD's worker alone uses the rest.
	timers       orphan.Timers
	operatorGone orphan.Timer
	rescue       orphan.RescueLease
	// pausedFor and finalizersKeptFor are the reasons that were last reported.
	pausedFor         string
	finalizersKeptFor string
	watch             objectWatch
}

// Run works until ctx ends. onTrustChange registers a listener for changes of the CA bundle.
func (c *Controller) Run(ctx context.Context, onTrustChange func(func(string))) {
	c.triage = kube.NewLoop("triage")
	c.work = kube.NewLoop("fallback")
	c.backOff = flowcontrol.NewBackOff(time.Minute, time.Hour)
	c.tracked = map[string]*crdState{}
	c.Inventory.OnChange(c.triage.Enqueue)
	c.Inventory.Fence.OnChange(c.triage.Enqueue)
	onTrustChange(c.triage.Enqueue)
	c.triage.Enqueue("")

	var running sync.WaitGroup
	running.Go(func() { c.triage.Run(ctx, 1, c.triageAll) })
	// Several workers, so that a CRD whose requests hang does not delay the others.
	c.work.Run(ctx, kube.Parallel, func(step context.Context, name string) (time.Duration, error) {
		return c.reconcile(step, ctx, name)
	})
	running.Wait()
}

func (c *Controller) reader() cluster.Reader { return c.Inventory.Reader() }

// takeUp returns the state of a CRD for its worker, or nil if it is not tracked.
func (c *Controller) takeUp(name string) *crdState {
	c.mu.Lock()
	defer c.mu.Unlock()
	tracked := c.tracked[name]
	if tracked != nil {
		tracked.unread = false
	}
	return tracked
}

// needsAttention reports whether the caches still see something amiss.
func (c *Controller) needsAttention(tracked *crdState) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return tracked.fingerprint != cacheFingerprint{}
}

// forgetIfHealthy stops tracking a CRD in which the caches see nothing amiss any more.
func (c *Controller) forgetIfHealthy(name string, tracked *crdState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tracked.fingerprint == (cacheFingerprint{}) && tracked.state == orphan.Healthy {
		tracked.watch.stop()
		c.backOff.Reset(name)
		delete(c.tracked, name)
	}
}

package conversion

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/record"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/fencing"
	"github.com/crd-lifeguard/crd-lifeguard/internal/handback"
	"github.com/crd-lifeguard/crd-lifeguard/internal/inventory"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
)

// Fence keeps lossy writes away from a CRD.
type Fence interface {
	// Available reads live whether the fence can be raised.
	Available(ctx context.Context) (bool, error)
	// Raise returns once the API server enforces the fence on the CRD.
	Raise(ctx context.Context, crd string) error
	Lower(ctx context.Context, crd string) error
}

// Controller adopts and hands back CRDs, and releases safe finalizers. It runs on the leader.
type Controller struct {
	Clients   *kube.Clients
	Inventory *inventory.Inventory
	Config    *config.Config
	Fence     Fence
	Snapshots snapshot.Store
	// Endpoint has no CA bundle until a certificate has been issued.
	Endpoint func() stanza.Endpoint
	Events   record.EventRecorder
	Metrics  *metrics.Metrics

	triage, work *kube.Loop
	mu           sync.Mutex
	cases        map[string]*caseFile
}

// caseFile is what the leader remembers of a CRD that needs attention. All of it may be lost: the
// next leader only waits again.
type caseFile struct {
	// signs is what the caches said at the last triage. The controller's mutex guards it and state.
	signs string
	state orphan.State

	// The CRD's worker alone uses the rest.
	serviceGone, operatorGone, handedBack time.Time
	backOffUntil                          time.Time
	backOff                               time.Duration
	// rescue is the last value of the rescue annotation, and rescueRenewed is when it was first seen.
	rescue        string
	rescueRenewed time.Time
	// pausedFor and keptFinalizers are what was last reported.
	pausedFor, keptFinalizers string
	stopWatch                 context.CancelFunc
	watched                   schema.GroupVersionResource
}

// Run works until ctx ends. onTrustChange registers a listener for changes of the CA bundle.
func (c *Controller) Run(ctx context.Context, onTrustChange func(func(string))) {
	c.triage, c.work, c.cases = kube.NewLoop("triage"), kube.NewLoop("fallback"), map[string]*caseFile{}
	c.Inventory.OnChange(c.triage.Poke)
	c.Inventory.Fence.OnChange(c.triage.Poke)
	onTrustChange(c.triage.Poke)
	c.triage.Poke("")
	var running sync.WaitGroup
	running.Go(func() { c.triage.Run(ctx, 1, c.sweep) })
	// Several workers, so that a CRD whose requests hang does not hold up the others.
	c.work.Run(ctx, kube.Parallel, func(step context.Context, name string) (time.Duration, error) {
		return c.reconcile(step, ctx, name)
	})
	running.Wait()
}

// sweep looks through the caches for CRDs that need live reads, so that a healthy cluster causes none.
func (c *Controller) sweep(context.Context, string) (time.Duration, error) {
	registration, _ := c.Inventory.Fence.Get(names.Fence)
	var fenced []string
	if registration != nil {
		fenced = fencing.Covered(registration)
	}
	graph, workloads := sync.OnceValue(c.Inventory.Graph), sync.OnceValue(c.Inventory.Workloads)
	signs := map[string]string{}
	for _, name := range fenced {
		signs[name] = "fenced"
	}
	all := c.Inventory.CRDs.All()
	for _, crd := range all {
		serviceMissing, hasSafe := c.serviceMissing(crd), len(c.Config.SafeFinalizersOf(crd.Name)) > 0
		touched := handback.Pending(crd) || crd.Rescue != "" || slices.Contains(fenced, crd.Name)
		if !touched && (!c.Config.Covers(crd.Group) || !serviceMissing && !hasSafe && crd.Adopt != orphan.AdoptAlways) {
			continue
		}
		_, operated := graph().Operator(crd, workloads())
		groupServed := slices.ContainsFunc(all, func(other *crds.CRD) bool {
			_, named := other.Service()
			return other.Group == crd.Group && named && !c.serviceMissing(other)
		})
		if touched || serviceMissing || !operated && !groupServed || crd.Adopt == orphan.AdoptAlways {
			signs[crd.Name] = fmt.Sprint(crd.ResourceVersion, serviceMissing, operated, groupServed,
				fencing.Available(registration), slices.Contains(fenced, crd.Name), string(c.Endpoint().CABundle))
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range signs {
		if c.cases[name] == nil {
			c.cases[name] = &caseFile{state: orphan.Healthy}
		}
	}
	c.Metrics.CRDs.Reset()
	healthy := len(all)
	for name, file := range c.cases {
		if file.signs != signs[name] {
			file.signs = signs[name]
			c.work.Add(name)
		}
		if file.state != orphan.Healthy {
			c.Metrics.CRDs.WithLabelValues(string(file.state)).Inc()
			healthy--
		}
	}
	c.Metrics.CRDs.WithLabelValues(string(orphan.Healthy)).Set(float64(max(healthy, 0)))
	return 0, nil
}

func (c *Controller) serviceMissing(crd *crds.CRD) bool {
	name, named := crd.Service()
	_, found := c.Inventory.Services.Get(name.String())
	return named && !found
}

// open returns a CRD's case file, or nil if the case is closed.
func (c *Controller) open(name string) *caseFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cases[name]
}

// flagged reports whether the caches still see something amiss.
func (c *Controller) flagged(file *caseFile) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return file.signs != ""
}

// closeIfQuiet forgets a CRD in which the caches see nothing any more.
func (c *Controller) closeIfQuiet(name string, file *caseFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if file.signs == "" && file.state == orphan.Healthy {
		file.unwatch()
		delete(c.cases, name)
	}
}

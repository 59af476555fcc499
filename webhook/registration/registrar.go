package registration

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// Setup is what both registrations are made from.
type Setup struct {
	Clients   *kube.Clients
	Inventory *cluster.Inventory
	// Namespace is lifeguard's.
	Namespace string
	// Endpoint has no CA bundle until a certificate has been issued.
	Endpoint func() adoption.Endpoint
}

// Guard is the guard's registration.
type Guard struct {
	Setup
	Tracer  *cluster.Tracer
	Holds   *holds.Holds
	Config  *config.Config
	Metrics *metrics.Metrics
	// Reached reports whether the last dry run got through to a replica.
	Reached func() bool
}

// Run keeps the registration current until ctx ends. It runs on the leader. It never creates the
// registration: deleting that switches the guard off for good. Each of onChange registers a listener for
// something that the rules depend on.
func (g *Guard) Run(ctx context.Context, onChange ...func(func(string))) {
	registering := kube.NewLoop("registration")
	for _, listen := range append(onChange, g.Tracer.OnChange, g.Inventory.Guard.OnChange) {
		listen(registering.Enqueue)
	}
	registering.Enqueue("")

	owning := kube.NewLoop("owners")
	g.Inventory.Guard.OnChange(owning.Enqueue)
	g.Inventory.Fence.OnChange(owning.Enqueue)
	owning.Enqueue("")

	var running sync.WaitGroup
	running.Go(func() { registering.Run(ctx, 1, g.register) })
	running.Go(func() { owning.Run(ctx, 1, g.tieToNamespace) })
	running.Wait()
}

func (g *Guard) register(ctx context.Context, _ string) (time.Duration, error) {
	cached, found := g.Inventory.Guard.Get(names.Product)
	lineage := g.Tracer.Latest()
	if !found || len(g.Endpoint().CABundle) == 0 || lineage == nil {
		return 0, nil
	}
	guarded := lineage.Guarded()
	g.Metrics.GuardedReleases.Set(float64(len(guarded.Releases)))
	if equality.Semantic.DeepEqual(cached.Webhooks, g.next(cached, guarded)) {
		return 0, nil
	}
	_, err := kube.Edit(ctx, g.Clients.Registrations(), names.Product, func(live *kube.Registration) error {
		live.Webhooks = g.next(live, guarded)
		return nil
	})
	if kube.IgnoreNotFound(err) != nil {
		return 0, fmt.Errorf("writing the guard's registration: %w", err)
	}
	return 0, nil
}

// next is the webhooks to write now. A new registration gets only the probe until a call has got through,
// so that nothing fails closed where the API server cannot reach the pods.
func (g *Guard) next(live *kube.Registration, guarded impact.Guarded) []registrationv1.ValidatingWebhook {
	entries, _ := g.wanted(live, guarded)
	if !inforce.HasRules(live) && !g.Reached() {
		return slices.DeleteFunc(entries, func(entry registrationv1.ValidatingWebhook) bool { return !inforce.IsProbe(entry) })
	}
	return entries
}

// wanted is all the webhooks that a registration should have.
func (g *Guard) wanted(live *kube.Registration, guarded impact.Guarded) ([]registrationv1.ValidatingWebhook, exemptions) {
	rules := guardRules{config: g.Config, to: g.Endpoint(), uid: live.UID, apiGroups: g.Inventory.APIGroups()}
	entries := rules.all(guarded)
	return entries, keepExemptions(entries, live.Webhooks)
}

// AwaitsRules reports whether the registration exists, but lacks the guard's rules or this replica's CA.
func (g *Guard) AwaitsRules() bool {
	registered, found := g.Inventory.Guard.Get(names.Product)
	return found && (!inforce.HasRules(registered) || !Trusts(registered, g.Endpoint().CABundle))
}

// UID is that of the registration, or empty if there is none.
func (g *Guard) UID() types.UID {
	if registered, found := g.Inventory.Guard.Get(names.Product); found {
		return registered.UID
	}
	return ""
}

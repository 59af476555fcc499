package registration

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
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
	Config  *config.Config
	Metrics *metrics.Metrics
}

// Run keeps the registration current until ctx ends. It runs on the leader. It never creates the
// registration: deleting that switches the guard off for good.
func (g *Guard) Run(ctx context.Context, onTrustChange func(func(string))) {
	registering := kube.NewLoop("registration")
	g.Tracer.OnChange(registering.Enqueue)
	g.Inventory.Guard.OnChange(registering.Enqueue)
	onTrustChange(registering.Enqueue)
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
	to := g.Endpoint()
	lineage := g.Tracer.Lineage()
	if !found || len(to.CABundle) == 0 || lineage == nil {
		return 0, nil
	}
	guarded := lineage.Guarded()
	g.Metrics.GuardedReleases.Set(float64(len(guarded.Releases)))
	if equality.Semantic.DeepEqual(cached.Webhooks, guardEntries(guarded, g.Config, to, cached.UID)) {
		return 0, nil
	}
	_, err := kube.Edit(ctx, g.Clients.Registrations(), names.Product, func(live *kube.Registration) error {
		live.Webhooks = guardEntries(guarded, g.Config, to, live.UID)
		return nil
	})
	if kube.IgnoreNotFound(err) != nil {
		return 0, fmt.Errorf("writing the guard's registration: %w", err)
	}
	return 0, nil
}

// Registered reports whether the guard is in force with this replica's CA, or is switched off.
func (g *Guard) Registered() bool {
	registered, found := g.Inventory.Guard.Get(names.Product)
	return !found || Trusts(registered, g.Endpoint().CABundle)
}

// Trusts reports whether a registration has been written with a CA bundle.
func Trusts(registered *kube.Registration, bundle []byte) bool {
	for _, entry := range registered.Webhooks {
		if !bytes.Equal(entry.ClientConfig.CABundle, bundle) {
			return false
		}
	}
	return len(registered.Webhooks) > 0
}

package webhook

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/inventory"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
)

// Run keeps the registration and the admission policy current until ctx ends. It runs on the leader,
// and never creates either: deleting them switches the guard off for good.
func (g *Guard) Run(ctx context.Context, onTrustChange func(func(string))) {
	registering := kube.NewLoop("registration")
	g.Inventory.OnChange(registering.Poke)
	g.Inventory.Guard.OnChange(registering.Poke)
	onTrustChange(registering.Poke)
	registering.Poke("")
	owning := kube.NewLoop("owners")
	g.Inventory.Guard.OnChange(owning.Poke)
	g.Inventory.Fence.OnChange(owning.Poke)
	owning.Poke("")

	var running sync.WaitGroup
	running.Go(func() { registering.Run(ctx, 1, g.register) })
	running.Go(func() { owning.Run(ctx, 1, g.tieToNamespace) })
	g.holds.Run(ctx)
	running.Wait()
}

func (g *Guard) register(ctx context.Context, _ string) (time.Duration, error) {
	cached, found := g.Inventory.Guard.Get(names.Product)
	to := g.Endpoint()
	if !found || len(to.CABundle) == 0 {
		return 0, nil
	}
	guarded := g.Inventory.Guarded(g.Config, release.Of(cached))
	g.Metrics.GuardedReleases.Set(float64(len(guarded.Releases)))
	if equality.Semantic.DeepEqual(cached.Webhooks, guardEntries(guarded, g.Config, to, cached.UID)) {
		return 0, nil
	}
	_, err := kube.Edit(ctx, g.registrations(), names.Product, func(live *inventory.Registration) error {
		live.Webhooks = guardEntries(guarded, g.Config, to, live.UID)
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, fmt.Errorf("writing the guard's registration: %w", err)
	}
	return 0, nil
}

func (s Setup) registrations() kube.Editable[*inventory.Registration] {
	return s.Clients.AdmissionregistrationV1().ValidatingWebhookConfigurations()
}

// Registered reports whether the guard is in force with this replica's CA, or is switched off.
func (g *Guard) Registered() bool {
	registration, found := g.Inventory.Guard.Get(names.Product)
	return g.holds.Synced() && (!found || Trusts(registration, g.Endpoint().CABundle))
}

// Trusts reports whether a registration has been written with a CA bundle.
func Trusts(registration *inventory.Registration, bundle []byte) bool {
	return len(registration.Webhooks) > 0 && !slices.ContainsFunc(registration.Webhooks, func(entry registrationv1.ValidatingWebhook) bool {
		return !bytes.Equal(entry.ClientConfig.CABundle, bundle)
	})
}

package server

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/crd-lifeguard/crd-lifeguard/certs"
	"github.com/crd-lifeguard/crd-lifeguard/conversion/controller"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
)

// retryPeriod is the wait between tries for the Lease. client-go adds up to 1.2 times as much.
const retryPeriod = 2 * time.Second

// campaign leads whenever it can, until ctx ends. A replica that loses the Lease goes on serving.
func (s *server) campaign(ctx context.Context) {
	// A leader with half a picture would register too few releases.
	if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return s.Inventory.Synced(), nil }) != nil {
		return
	}
	// A term starts only after the last one has ended.
	term := make(chan struct{}, 1)
	// The wait is longer than any between another replica's tries.
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, resign := context.WithCancel(ctx)
		defer resign()
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: s.Options.Namespace, Name: names.Product},
				Client:     ownedLeases{clients: s.Clients},
				LockConfig: resourcelock.ResourceLockConfig{Identity: s.Identity},
			},
			LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: retryPeriod,
			// Safe although a write may be in flight: every write has a precondition.
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					term <- struct{}{}
					defer func() { <-term }()
					slog.Info("leading")
					s.lead(ctx, resign)
				},
				OnStoppedLeading: func() {},
			},
		})
	}, retryPeriod*5/2)
	term <- struct{}{}
}

// lead runs the controllers until ctx ends.
func (s *server) lead(ctx context.Context, resign func()) {
	s.monitor.edit(func(now *standing) { now.leadingSince = time.Now() })
	defer s.monitor.edit(func(now *standing) { now.leadingSince = time.Time{} })
	fallback := &controller.Controller{
		Clients: s.Clients, Inventory: s.Inventory, Config: s.config, Fence: s.fence, Saver: s.saver,
		Endpoint: s.endpoint, Events: s.events, Metrics: s.metrics,
	}
	rotator := &certs.Rotator{Store: s.certs, CertManager: s.config.CertManager, Published: s.published}
	var running sync.WaitGroup
	running.Go(func() { rotator.Run(ctx) })
	running.Go(func() { s.guard.Run(ctx, s.certs.OnChange, s.monitor.onReached) })
	running.Go(func() { s.holds.Run(ctx, s.verdicts.StillRefuses) })
	running.Go(func() { s.fence.Run(ctx, s.certs.OnChange) })
	running.Go(func() { fallback.Run(ctx, s.certs.OnChange) })
	running.Go(func() { s.saver.Expire(ctx, s.config.SnapshotRetention.Value(), s.reportSnapshots()) })
	running.Go(func() { s.retireWithNamespace(ctx) })
	running.Go(func() { s.countMissing(ctx) })
	wait.UntilWithContext(ctx, func(context.Context) {
		if s.monitor.get().turnIsOver(time.Now()) {
			slog.Warn("giving up the Lease, so that another replica may try to put the guard in force")
			resign()
		}
	}, time.Second)
	running.Wait()
	s.metrics.ResetLeaders()
}

// published reports whether everything that calls lifeguard has been given a CA bundle.
func (s *server) published(bundle []byte) bool {
	for _, registered := range slices.Concat(s.Inventory.Guard.All(), s.Inventory.Fence.All()) {
		if !registration.Trusts(registered, bundle) {
			return false
		}
	}
	return !slices.ContainsFunc(s.Inventory.CRDs.All(), func(crd *model.CRD) bool {
		return crd.Adoption != nil && !bytes.Equal(crd.Adoption.CABundle, bundle)
	})
}

// ownedLeases gives the Lease an owner as it writes it, so that it goes with the chart. The chart cannot
// ship it, because Argo CD never applies a Lease.
type ownedLeases struct {
	coordinationv1client.LeaseInterface
	clients   *kube.Clients
	namespace string
}

func (l ownedLeases) Leases(namespace string) coordinationv1client.LeaseInterface {
	return ownedLeases{LeaseInterface: l.clients.CoordinationV1().Leases(namespace), clients: l.clients, namespace: namespace}
}

func (l ownedLeases) Create(ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions) (*coordinationv1.Lease, error) {
	if err := kube.TieToChart(ctx, l.clients, l.namespace, lease); err != nil {
		return nil, err
	}
	return l.LeaseInterface.Create(ctx, lease, options)
}

func (l ownedLeases) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if err := kube.TieToChart(ctx, l.clients, l.namespace, lease); err != nil {
		return nil, err
	}
	return l.LeaseInterface.Update(ctx, lease, options)
}

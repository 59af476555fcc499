// Package server wires the guard, the fallback and the certificates into one process.
package server

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/crd-lifeguard/crd-lifeguard/certs"
	"github.com/crd-lifeguard/crd-lifeguard/conversion"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/inventory"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// Options are the command's flags.
type Options struct {
	Namespace string
	// Identity names this replica in the Lease.
	Identity    string
	ServicePort int32
	// Addresses of the listeners. An empty PprofAddress turns that one off.
	Address, HealthAddress, PprofAddress string
	// ShutdownDelay is how long to go on serving after a signal, while the Service drops this pod.
	ShutdownDelay time.Duration
}

type server struct {
	Options
	webhook.Setup
	certs          *certs.Store
	guard          *webhook.Guard
	fence          *webhook.Fence
	registry       *prometheus.Registry
	ready, leading atomic.Bool
	draining       atomic.Bool
}

// Run serves until stop ends, then drains. It returns early if a listener fails.
func Run(stop context.Context, clients *kube.Clients, cfg *config.Config, options Options) error {
	// Caches and requests outlive the signal, because this replica still gets calls.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()

	s := &server{Options: options, registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// The default would drop an object's Events after 25, and each refusal should have one.
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 200, QPS: 1, LRUCacheSize: 256}))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: clients.CoreV1().Events("")})
	s.Setup = webhook.Setup{
		Clients: clients, Inventory: inventory.Follow(ctx, clients), Config: cfg, Namespace: options.Namespace,
		Endpoint: s.endpoint, Metrics: metrics.New(s.registry),
		Events: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: names.Product}),
	}
	s.certs = certs.Follow(ctx, clients, options.Namespace, s.Metrics.CertificateExpiry)
	converters := conversion.NewConverters(clients, s.Inventory.CRDs)
	s.guard, s.fence = webhook.NewGuard(ctx, s.Setup), &webhook.Fence{Setup: s.Setup, Converters: converters}

	mux := http.NewServeMux()
	conversion.NewEndpoint(converters, s.Metrics).Route(mux)
	s.guard.Route(mux)
	s.fence.Route(mux)

	stop, abort := context.WithCancel(stop)
	var running sync.WaitGroup
	running.Go(func() { s.campaign(stop) })
	running.Go(func() { s.becomeReady(stop) })
	err := s.serve(stop, mux)
	abort()
	running.Wait()
	return err
}

func (s *server) endpoint() stanza.Endpoint {
	return stanza.Endpoint{Namespace: s.Options.Namespace, Port: s.ServicePort, CABundle: s.certs.Bundle()}
}

// lead runs the controllers until ctx ends.
func (s *server) lead(ctx context.Context) {
	s.leading.Store(true)
	defer s.leading.Store(false)
	snapshots := snapshot.Store{Clients: s.Clients, Namespace: s.Options.Namespace}
	fallback := &conversion.Controller{
		Clients: s.Clients, Inventory: s.Inventory, Config: s.Config, Fence: s.fence, Snapshots: snapshots,
		Endpoint: s.endpoint, Events: s.Events, Metrics: s.Metrics,
	}
	rotator := &certs.Rotator{Store: s.certs, CertManager: s.Config.CertManager, Published: s.published}
	var running sync.WaitGroup
	running.Go(func() { rotator.Run(ctx) })
	running.Go(func() { s.guard.Run(ctx, s.certs.OnChange) })
	running.Go(func() { s.fence.Run(ctx, s.certs.OnChange) })
	running.Go(func() { fallback.Run(ctx, s.certs.OnChange) })
	running.Go(func() { conversion.ExpireSnapshots(ctx, snapshots, s.Config.SnapshotRetention.Value()) })
	running.Go(func() { s.retireWithNamespace(ctx) })
	running.Wait()
	s.Metrics.CRDs.Reset()
	s.Metrics.GuardedReleases.Set(0)
}

func (s *server) published(bundle []byte) bool {
	for _, registration := range slices.Concat(s.Inventory.Guard.All(), s.Inventory.Fence.All()) {
		if !webhook.Trusts(registration, bundle) {
			return false
		}
	}
	return !slices.ContainsFunc(s.Inventory.CRDs.All(), func(crd *crds.CRD) bool {
		return crd.Adoption != nil && !bytes.Equal(crd.Adoption.Written.CABundle, bundle)
	})
}

// Package server wires the guard, the fallback and the certificates into one process.
package server

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/crd-lifeguard/crd-lifeguard/certs"
	"github.com/crd-lifeguard/crd-lifeguard/conversion"
	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/fence"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/guard"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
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
	// Now is the clock by which holds and passes begin and end. Nil means time.Now.
	Now func() time.Time
}

type server struct {
	Options
	registration.Setup
	config   *config.Config
	events   record.EventRecorder
	metrics  *metrics.Metrics
	holds    *holds.Holds
	saver    *backup.Saver
	tracer   *cluster.Tracer
	certs    *certs.Store
	guard    *registration.Guard
	fence    *registration.Fence
	verdicts *guard.Guard
	registry *prometheus.Registry
	monitor  monitor
	draining atomic.Bool
}

// Replica is one copy of the server without its listeners, so that a test can run it in its own process.
type Replica struct {
	// Webhooks answers admission and conversion reviews.
	Webhooks http.Handler
	// Health answers /healthz, /readyz and /metrics.
	Health http.Handler
	server *server
}

// Run serves until stop ends, then drains. It returns early if a listener fails.
func Run(stop context.Context, connection *rest.Config, cfg *config.Config, options Options) error {
	// Caches and requests outlive the signal, because this replica still gets calls.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	replica, err := New(ctx, connection, cfg, options)
	if err != nil {
		return err
	}

	stop, abort := context.WithCancel(stop)
	var running sync.WaitGroup
	running.Go(func() { replica.Run(stop) })
	err = replica.server.serve(stop, replica.Webhooks, replica.Health)
	abort()
	running.Wait()
	return err
}

// Run campaigns for the Lease, and checks that the guard is in force, until ctx ends.
func (r *Replica) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { r.server.campaign(ctx) })
	running.Go(func() { r.server.observe(ctx) })
	running.Wait()
}

// New wires a replica and starts its watches, which run until ctx ends.
func New(ctx context.Context, connection *rest.Config, cfg *config.Config, options Options) (*Replica, error) {
	connection = rest.CopyConfig(connection)
	connection.Wrap(kube.SpreadThrottledReads)
	clients, err := kube.Connect(connection)
	if err != nil {
		return nil, err
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	s := &server{Options: options, config: cfg, registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// The default would drop an object's Events after 25, and each refusal should have one.
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 200, QPS: 1, LRUCacheSize: 256}))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: clients.CoreV1().Events("")})
	s.events = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: names.Product})
	s.metrics = metrics.New(s.registry, s.countStuck)
	s.metrics.SnapshotLimit.Set(float64(cfg.SnapshotLimit.Value()))
	s.Setup = registration.Setup{Clients: clients, Inventory: cluster.Follow(ctx, clients), Namespace: options.Namespace, Endpoint: s.endpoint}
	s.certs = certs.Follow(ctx, clients, options.Namespace, s.metrics.CertificateExpiry)
	s.holds = holds.New(ctx, clients, options.Namespace, options.Now)
	s.saver = backup.NewSaver(backup.Store{Clients: clients, Namespace: options.Namespace, Limit: cfg.SnapshotLimit.Value()})
	s.tracer = s.Inventory.Trace(ctx, cfg)
	s.guard = &registration.Guard{Setup: s.Setup, Tracer: s.tracer, Holds: s.holds, Config: cfg, Metrics: s.metrics}
	s.guard.Reached = func() bool { return s.monitor.get().observation.Reached() }
	s.fence = &registration.Fence{Setup: s.Setup}
	s.verdicts = s.newGuard()
	return &Replica{Webhooks: s.routes(), Health: s.health(), server: s}, nil
}

func (s *server) newGuard() *guard.Guard {
	return guard.New(guard.Setup{
		Namespace: s.Options.Namespace, Config: s.config, Now: s.Now,
		Shape: s.tracer, Reader: s.Inventory.Reader(), Memory: s.holds, Saver: s.saver,
		Access: s.Clients.AuthorizationV1().SubjectAccessReviews(), Events: s.events, Metrics: s.metrics, Registration: s.guard,
	})
}

// routes serves conversion, the guard and the fence.
func (s *server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	converters := conversion.NewConverters(s.Clients, s.Inventory.CRDs)
	conversion.NewEndpoint(converters, s.metrics).Route(mux)
	s.verdicts.Route(mux)
	writeFence := &fence.Fence{Reader: s.Inventory.Reader(), Metrics: s.metrics, Converters: converters}
	writeFence.Route(mux)
	return mux
}

func (s *server) endpoint() adoption.Endpoint {
	return adoption.Endpoint{Namespace: s.Options.Namespace, Port: s.ServicePort, CABundle: s.certs.Bundle()}
}

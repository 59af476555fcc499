// Command crd-lifeguard is the server.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/server"
	"github.com/crd-lifeguard/crd-lifeguard/internal/version"
)

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	klog.SetSlogLogger(slog.Default())
	if os.Getenv("GOMEMLIMIT") == "" {
		// Above all that reviews in flight can hold, and below the chart's limit. Without it the
		// collector would let a large review's garbage grow as large again.
		debug.SetMemoryLimit(200 << 20)
	}
	if os.Getenv("GOGC") == "" {
		// The caches are small and last, so collecting more often costs little.
		debug.SetGCPercent(50)
	}
	if err := run(); err != nil {
		slog.Error("exiting", "error", err)
		os.Exit(1)
	}
}

func run() error {
	var options server.Options
	flag.StringVar(&options.Namespace, "namespace", names.Product, "the namespace of lifeguard's chart")
	flag.StringVar(&options.Identity, "identity", "", "this replica's name in the leader Lease (default: the host name)")
	flag.StringVar(&options.Address, "address", ":8443", "where to serve admission and conversion, over TLS")
	flag.StringVar(&options.HealthAddress, "health-address", ":8080", "where to serve /healthz, /readyz and /metrics")
	flag.DurationVar(&options.ShutdownDelay, "shutdown-delay", 5*time.Second, "how long to go on serving after a signal")
	servicePort := flag.Uint("service-port", 443, "the port of lifeguard's Service")
	pprofPort := flag.Uint("pprof-port", 0, "serve net/http/pprof on this port of 127.0.0.1 (default: off)")
	configFile := flag.String("config", os.DevNull, "the configuration file")
	kubeconfig := flag.String("kubeconfig", "", "a kubeconfig file (default: the pod's service account)")
	retire := flag.Bool("retire", false, "switch the guard off, hand every CRD back and exit")
	retireIfRemoved := flag.Bool("retire-if-removed", false, "do so only if Helm or Argo CD is removing lifeguard; the chart's pre-delete hook")
	printVersion := flag.Bool("version", false, "print the version and exit")
	flag.Parse()
	switch {
	case *printVersion:
		fmt.Println(names.Product, version.String())
		return nil
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case *servicePort == 0 || *servicePort > math.MaxUint16:
		return fmt.Errorf("-service-port %d is not a port", *servicePort)
	case *pprofPort != 0:
		options.PprofAddress = fmt.Sprintf("127.0.0.1:%d", *pprofPort)
	default:
		// Nothing could read the heap profile, and its table takes memory.
		runtime.MemProfileRate = 0
	}
	host, _ := os.Hostname()
	options.Identity = cmp.Or(options.Identity, host, names.Product)
	options.ServicePort = int32(*servicePort)

	cfg, err := readConfig(*configFile)
	if err != nil {
		return fmt.Errorf("reading %s: %w", *configFile, err)
	}
	connection, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	// Inside a cluster, compressing a list takes the API server longer than sending it.
	connection.DisableCompression = true
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *retire || *retireIfRemoved {
		return server.Retirement{Namespace: options.Namespace, OnlyIfRemoved: !*retire, Out: os.Stdout}.Run(ctx, connection)
	}
	slog.Info("starting", "version", version.String(), "mode", cfg.Mode)
	return server.Run(ctx, connection, cfg, options)
}

func readConfig(name string) (*config.Config, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return config.Read(file)
}

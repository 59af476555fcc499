// Package inprocess installs lifeguard's chart in a memcluster, and runs real replicas in the test's own process.
package inprocess

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

// User is the ServiceAccount of the replicas.
var User = names.User(names.Product)

// Lifeguard is the installed chart, and the Service in front of its replicas.
type Lifeguard struct {
	// Config is what the replicas get that start from now on.
	Config *config.Config

	t       testing.TB
	cluster *memcluster.Cluster

	mu      sync.Mutex
	running []*Replica
	calls   int
}

// Install loads the chart's objects, rendered with values in YAML. It starts no replica.
func Install(t testing.TB, cluster *memcluster.Cluster, values string) *Lifeguard {
	t.Helper()
	cluster.LoadInto(names.Product, render(t, values))
	file, _, _ := unstructured.NestedString(cluster.Get("configmaps", names.Product, names.Product).Object, "data", config.Key)
	cfg, err := config.Read(strings.NewReader(file))
	harness.Check(t, err)
	l := &Lifeguard{Config: cfg, t: t, cluster: cluster}
	cluster.Route(names.Product, names.Product, l)
	return l
}

// rendered has the chart's manifests by values, so that Helm runs once for each.
var rendered sync.Map

func render(t testing.TB, values string) string {
	t.Helper()
	if manifests, found := rendered.Load(values); found {
		return manifests.(string)
	}
	helm := exec.Command(filepath.Join(harness.FindTools(t).Bin, "helm"),
		"template", names.Product, harness.Chart(), "-n", names.Product, "--no-hooks", "--kube-version=1.34.0", "-f", "-")
	helm.Env = []string{"HOME=" + t.TempDir()}
	helm.Stdin = strings.NewReader(values)
	manifests := harness.Run(t, helm).OK().Stdout
	rendered.Store(values, manifests)
	return manifests
}

// ServeHTTP plays the Service: the replicas take turns. With none running, it drops the connection.
func (l *Lifeguard) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	l.mu.Lock()
	running := slices.Clone(l.running)
	l.calls++
	turn := l.calls
	l.mu.Unlock()
	if len(running) == 0 {
		panic(http.ErrAbortHandler)
	}
	running[turn%len(running)].ServeHTTP(w, call)
}

// Package memtest is what a table test of lifeguard's rules does to a cluster in memory: it stands in for
// Helm and kubectl, runs the plugin and a replica in the test's process, and checks what is left. Time is
// testing/synctest's, so a wait of minutes costs nothing.
package memtest

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

// Tenant is the one user whose rights are limited. See AsTenant.
const Tenant = "tenant"

// Cluster is a cluster in memory as one user sees it, and the test that it reports to.
type Cluster struct {
	*testing.T
	// Faults apply to the user's commands: Helm, kubectl and the plugin.
	*Faults
	API *memcluster.Cluster
	// Clients are the admin's, and meet none of the Faults.
	Clients *kube.Clients
	// Dir is the plugin's working folder, where it writes its backups.
	Dir string
	// Lifeguard is nil until it is installed.
	Lifeguard *Lifeguard

	user, stdin string
	resources   *[]resource
}

// Run runs a test on a new cluster that has the namespace acme.Name. The test must not be parallel,
// because the log and the working folder belong to the whole process.
func Run(t *testing.T, test func(c *Cluster)) {
	t.Helper()
	captureLog(t)
	// Only the first of client-go's handlers logs. The second would sleep from a time that it took outside the fake clock.
	utilruntime.ErrorHandlers = utilruntime.ErrorHandlers[:1]
	synctest.Test(t, func(t *testing.T) {
		// A killed replica's goroutines live on here until their deadlines, and synctest fails if any is left.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		api := memcluster.New(t)
		api.Load(manifest.Namespace(acme.Name))
		clients, err := kube.Connect(api.Config(harness.Admin))
		harness.Check(t, err)
		test(&Cluster{T: t, Faults: &Faults{}, API: api, Clients: clients, Dir: t.TempDir(), user: harness.Admin, resources: &[]resource{}})
	})
}

// captureLog shows the server's log only with a test that fails.
func captureLog(t *testing.T) {
	original := slog.Default()
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)
	t.Cleanup(func() {
		slog.SetDefault(original)
		klog.ClearLogger()
	})
}

// RunGuarded is Run with lifeguard installed. The chart's values are in YAML.
func RunGuarded(t *testing.T, values string, test func(c *Cluster)) {
	t.Helper()
	Run(t, func(c *Cluster) {
		c.InstallLifeguard(values)
		test(c)
	})
}

// Settle gives lifeguard and Kubernetes' controllers time to act on what has changed.
func Settle() { time.Sleep(time.Second) }

// As returns the cluster as another admin sees it.
func (c Cluster) As(user string) *Cluster {
	c.user = user
	return &c
}

// AsTenant returns the cluster as Tenant sees it. Access reviews now say that this user may do anything in
// one namespace, and nothing elsewhere. No request of the user's is refused for lack of rights.
func (c *Cluster) AsTenant(namespace string) *Cluster {
	c.API.Authorize(func(review authorizationv1.SubjectAccessReviewSpec) bool {
		return review.User != Tenant || review.ResourceAttributes.Namespace == namespace
	})
	return c.As(Tenant)
}

// In returns the cluster with another working folder for the plugin.
func (c Cluster) In(dir string) *Cluster {
	c.Dir = dir
	return &c
}

// WithInput returns the cluster with standard input for the plugin.
func (c Cluster) WithInput(stdin string) *Cluster {
	c.stdin = stdin
	return &c
}

// Connection reaches the API as the user, through the Faults.
func (c *Cluster) Connection() *rest.Config {
	connection := c.API.Config(c.user)
	connection.Wrap(c.wrap)
	return connection
}

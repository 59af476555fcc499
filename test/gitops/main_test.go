//go:build gitops

// Package gitops runs lifeguard beside the real controllers of Argo CD and Flux, and under OpenTofu.
package gitops

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// isolatedVariable is set for the copy of this program that has only loopback. Argo CD's application
// controller listens on all addresses.
const isolatedVariable = "LIFEGUARD_ISOLATED"

var (
	session   = harness.NewSession()
	tools     harness.GitOpsTools
	shared    *harness.Cluster
	lifeguard *harness.Lifeguard
	// controllers is between the API server and the controllers of Argo CD and Flux.
	controllers *harness.Proxy
	// gitURL serves the repositories below the cluster's folder.
	gitURL string
)

func TestMain(m *testing.M) {
	tools = harness.FindGitOpsTools(session)
	harness.FindTools(session)
	harness.Program(session, names.Product)
	if os.Getenv(isolatedVariable) == "" {
		session.Exit(harness.Isolate(session, isolatedVariable+"=true"))
	}
	shared = harness.Start(session)
	gitURL = serveGit(shared)
	controllers = shared.NewProxy()
	startArgoCD(shared, tools)
	startFlux(shared, tools)
	lifeguard = shared.InstallLifeguard("")
	session.Exit(m.Run())
}

func serveGit(c *harness.Cluster) string {
	backend := filepath.Join(strings.TrimSpace(harness.Run(c, exec.Command("git", "--exec-path")).OK().Stdout), "git-http-backend")
	server := httptest.NewServer(&cgi.Handler{Path: backend, Env: []string{"GIT_PROJECT_ROOT=" + filepath.Join(c.Dir, "git"), "GIT_HTTP_EXPORT_ALL=1"}})
	c.Cleanup(server.Close)
	return server.URL
}

// startController runs a program as a cluster-admin ServiceAccount of its name.
func startController(c *harness.Cluster, namespace, name string, command ...string) {
	c.Kubectl("create", "serviceaccount", name, "-n", namespace).OK()
	c.Kubectl("create", "clusterrolebinding", name, "--clusterrole=cluster-admin", "--serviceaccount="+namespace+":"+name).OK()
	account := rest.CopyConfig(controllers.Config)
	account.BearerToken = strings.TrimSpace(c.Kubectl("create", "token", name, "-n", namespace, "--duration=24h").OK().Stdout)
	environment := []string{"KUBECONFIG=" + c.WriteKubeconfig(name, account), "HOME=" + c.Dir, "TMPDIR=" + harness.TempDir(c)}
	harness.Spawn(c, filepath.Join(c.Dir, name+".log"), "env", append(environment, command...)...)
}

func address(t harness.T) string { return harness.Loopback(harness.FreePort(t)) }

var counter atomic.Int32

// newOperator describes an operator under a name that no other test uses.
func newOperator(t *testing.T) standin.Operator {
	o := standin.Operator{Cluster: shared.For(t), Name: fmt.Sprintf("op%d", counter.Add(1))}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("lifeguard's log of %s:\n%s", o.Name, strings.Join(loggedOf(o), ""))
		}
	})
	return o
}

// loggedOf returns the lines of lifeguard's log that name an operator.
func loggedOf(o standin.Operator) []string {
	named := regexp.MustCompile(`\b` + o.Name + `\b`)
	lines := slices.Collect(strings.Lines(lifeguard.Log()))
	return slices.DeleteFunc(lines, func(line string) bool { return !named.MatchString(line) })
}

// withEachTool runs a test once with Argo CD and once with Flux, beside other tests.
func withEachTool(t *testing.T, test func(t *testing.T, tool tool)) {
	t.Helper()
	t.Parallel()
	for _, each := range bothTools {
		t.Run(each.kind, func(t *testing.T) {
			t.Parallel()
			test(t, each)
		})
	}
}

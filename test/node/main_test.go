//go:build node

// Package node tests the image and the packaged chart on real pods, beside the real policy-controller.
package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const (
	version  = "0.99.0"
	image    = "localhost/crd-lifeguard:" + version
	nodeName = "lifeguard"
	// releasedCommit is the oldest release, whose stored formats every later one must open.
	releasedCommit = "6b9baff"
	releasedImage  = "localhost/crd-lifeguard:0.1.0"
	// workDir is set for the copy of this program that runs in the node's network namespace.
	workDir = "LIFEGUARD_NODE_DIR"
)

func TestMain(m *testing.M) {
	session := harness.NewSession()
	if os.Getenv(workDir) != "" {
		session.Exit(m.Run())
	}
	harness.Check(session, harness.Unless(os.Geteuid() == 0, "the node needs root"))
	dir := harness.TempDir(session)
	tools := harness.CondaTools(session)
	path := tools.Bin + ":" + harness.ReleaseTools(session) + ":" + os.Getenv("PATH")
	run := func(program string, args ...string) harness.Result {
		cmd := exec.Command(program, args...)
		cmd.Dir = harness.Root()
		cmd.Env = append(os.Environ(), "PATH="+path, "BIN="+tools.Bin, "ETCD="+tools.Etcd, "NAME="+nodeName, "S="+filepath.Join(dir, "node"))
		return harness.Run(session, cmd)
	}
	script := func(name string) string { return harness.Path("test", "node", "scripts", name+".sh") }
	goEnv := func(key string) string { return strings.TrimSpace(run("go", "env", key).OK().Stdout) }

	// The image build has no network, and finds everything in the caches that these fill.
	harness.Program(session, "crd-lifeguard")
	run("go", "mod", "graph").OK()
	policyController := harness.PolicyController(session)
	run("make", "dist", "VERSION="+version, "AMD64_ONLY=true").OK()
	run("sh", "-c", `cd dist && sha256sum --check checksums.txt && cp ./*.tgz "$0" && tar -xzf kubectl-lifeguard_*.tar.gz -C "$0"`, dir).OK()
	run("git", "clone", "--quiet", "file://"+harness.Root(), filepath.Join(dir, "clone")).OK()
	released := filepath.Join(dir, "released")
	run("git", "clone", "--quiet", "file://"+harness.Root(), released).OK()
	run("git", "-C", released, "checkout", "--quiet", releasedCommit).OK()
	run("make", "-C", released, "build").OK()

	session.Logf("Starting the node and building the images")
	session.Cleanup(func() { session.Logf("%s", run(script("down")).Output) })
	run(script("up")).OK()
	run(script("in"), script("builder")).OK()
	for tag, checkout := range map[string]string{image: harness.Root(), releasedImage: released} {
		_, tagVersion, _ := strings.Cut(tag, ":")
		run(script("in"), script("image"), tag, checkout, "--build-arg", "BUILDER_IMAGE=localhost/golang:local", "--build-arg", "VERSION="+tagVersion,
			"-v", goEnv("GOMODCACHE")+":/go/pkg/mod:ro", "-v", goEnv("GOCACHE")+":/root/.cache/go-build").OK()
	}
	run(script("in"), script("image"), "localhost/policy-controller:test", filepath.Dir(policyController),
		"-f", harness.Path("test", "node", "policy-controller.Dockerfile")).OK()

	tests := exec.Command("nsenter", append([]string{"--net=/run/netns/" + nodeName}, os.Args...)...)
	tests.Env = append(os.Environ(), workDir+"="+dir)
	tests.Stdout = os.Stdout
	tests.Stderr = os.Stderr
	harness.Check(session, tests.Run())
	session.Exit(0)
}

// node is the cluster. Its tests run one after another, and each leaves no lifeguard behind.
type node struct {
	*harness.Cluster
	t *testing.T
	// dist holds the unpacked files of make dist, outside the checkout.
	dist, context string
}

func newNode(t *testing.T) *node {
	t.Helper()
	dir := os.Getenv(workDir)
	c := &harness.Cluster{T: t, Tools: harness.CondaTools(t), Dir: t.TempDir(), Kubeconfig: filepath.Join(dir, "node", "super-admin.conf")}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	harness.Check(t, err)
	c.Rest, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	harness.Check(t, err)
	c.Clients, err = kube.Connect(c.Rest)
	harness.Check(t, err)
	n := &node{Cluster: c.WithEnv("PATH=" + dir + ":" + c.Tools.Bin + ":" + os.Getenv("PATH")), t: t, dist: dir, context: config.CurrentContext}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(n.Kubectl("get", "pods", "-A").Output, n.Kubectl("logs", "-n", "crd-lifeguard", "-l", serverPods, "--tail=30").Output)
		}
		n.Helm("uninstall", "crd-lifeguard", "-n", "crd-lifeguard", "--ignore-not-found", "--wait").OK()
	})
	return n
}

const serverPods = "app.kubernetes.io/component=server"

func (n *node) chart() string { return filepath.Join(n.dist, "crd-lifeguard-"+version+".tgz") }

// restrictNamespace has lifeguard's enforce Pod Security "restricted".
func (n *node) restrictNamespace() {
	n.t.Helper()
	n.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: crd-lifeguard, labels: {pod-security.kubernetes.io/enforce: restricted}}}", "--force-conflicts")
}

// deploy runs make deploy in a checkout.
func (n *node) deploy(checkout string, variables ...string) {
	n.t.Helper()
	n.restrictNamespace()
	n.makeDeploy(checkout, variables...).OK("kubectl lifeguard doctor")
}

func (n *node) makeDeploy(checkout string, variables ...string) harness.Result {
	n.t.Helper()
	defaults := []string{"deploy", "CONTEXT=" + n.context, "IMAGE=" + image, "PULL_POLICY=Never", "VALUES=" + n.Write("values.yaml", "orphanGrace: 3s")}
	return harness.Run(n.t, n.In(checkout).Command("make", append(defaults, variables...)...))
}

func (n *node) deployPackaged() {
	n.t.Helper()
	n.deploy(harness.Root(), "CHART="+n.chart())
}

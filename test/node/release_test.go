//go:build node

package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// goEnv is a setting of the user's go command, which the node's commands do not inherit.
func (n *node) goEnv(key string) string {
	return strings.TrimSpace(harness.Run(n.t, exec.Command("go", "env", key)).OK().Stdout)
}

// taggedClone is a clone of HEAD that has the tag of a release.
func (n *node) taggedClone() string {
	n.t.Helper()
	clone := filepath.Join(n.Dir, "tagged")
	harness.Run(n.t, n.Command("git", "clone", "--quiet", "file://"+harness.Root(), clone)).OK()
	harness.Run(n.t, n.In(clone).Command("git", "tag", "v"+version)).OK()
	return clone
}

// deployPublished makes a release in a registry on the node's loopback, and installs the chart from there, with the
// image that it names.
func (n *node) deployPublished() {
	n.t.Helper()
	tools := harness.ReleaseTools(n.t)
	crane := filepath.Join(tools, "crane")
	registry := harness.Loopback(harness.FreePort(n.t))
	server := harness.Spawn(n.t, filepath.Join(n.Dir, "registry.log"), crane, "registry", "serve", "--address", registry)
	server.Await(n.t, func() error { return harness.Run(n.t, n.Command(crane, "catalog", registry)).Err() })

	clone := n.In(n.taggedClone()).WithEnv("PATH="+tools+":"+n.Tools.Bin+":"+os.Getenv("PATH"), "AMD64_ONLY=true",
		"GOCACHE="+n.goEnv("GOCACHE"), "GOMODCACHE="+n.goEnv("GOMODCACHE"), "GOPROXY=off")
	harness.Run(n.t, clone.Command("make", "release", "REGISTRY="+registry, "RELEASE_FLAGS=--skip=publish")).OK()
	harness.Run(n.t, clone.Command("sh", "-c", "cd dist && sha256sum --check checksums.txt && cat lifeguard.yaml")).
		OK("crd-lifeguard-"+version+".tgz: OK", "/releases/download/v"+version+"/kubectl-lifeguard_"+version+"_linux_amd64.tar.gz")

	n.restrictNamespace()
	n.Helm("install", "crd-lifeguard", "oci://"+registry+"/charts/crd-lifeguard", "--version", version, "--plain-http",
		"-n", "crd-lifeguard", "--set", "orphanGrace=3s", "--wait").OK()
	n.Kubectl("get", "pods", "-n", "crd-lifeguard", "-l", serverPods, "-o", "jsonpath={..imageID}").OK(registry + "/crd-lifeguard@sha256:")
}

func TestAPluginFromGoInstallReportsItsVersion(t *testing.T) {
	n := newNode(t)
	const module = "github.com/crd-lifeguard/crd-lifeguard"
	// Its own module cache, so that the made-up version stays out of the real one, which serves the dependencies.
	downloads := filepath.Join(n.goEnv("GOMODCACHE"), "cache", "download")
	install := n.WithEnv("GOBIN="+n.Dir, "GOMODCACHE="+filepath.Join(n.Dir, "modules"), "GOFLAGS=-trimpath -modcacherw", "GOSUMDB=off",
		"GOCACHE="+n.goEnv("GOCACHE"), "CGO_ENABLED=0", "GOPROXY=file://"+downloads, "GONOPROXY="+module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+n.taggedClone()+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	harness.Run(t, install.Command("go", "install", module+"/cmd/kubectl-lifeguard@v"+version)).OK()
	harness.Run(t, n.Command(filepath.Join(n.Dir, "kubectl-lifeguard"), "--version")).OK("version " + version)
}

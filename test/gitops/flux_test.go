//go:build gitops

package gitops

import (
	"crypto/rand"
	"fmt"
	"path/filepath"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var flux = tool{
	kind: "Kustomization", resource: "kustomization", namespace: "flux-system",
	manifest: func(name, _ string) string {
		return fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: flux-system}
spec: {interval: 1h, retryInterval: 2s, prune: true, sourceRef: {kind: GitRepository, name: %[1]s}}
`, name)
	},
	addSource: func(c *harness.Cluster, name string) {
		c.Apply(fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: %[2]s, namespace: flux-system}
spec: {interval: 1h, url: "%[1]s/%[2]s", ref: {branch: main}}
`, gitURL, name))
	},
	refresh: func(c *harness.Cluster, name string) {
		c.Kubectl("annotate", "--overwrite", "gitrepository", name, "-n", "flux-system", "reconcile.fluxcd.io/requestedAt="+rand.Text()).OK()
	},
	synced: `{.status.lastAppliedRevision} {.status.conditions[?(@.type=="Ready")].status}`, syncedAt: "main@sha1:%s True",
}

func startFlux(c *harness.Cluster, tools harness.GitOpsTools) {
	c.Kubectl("create", "namespace", "flux-system").OK()
	c.Kubectl("create", "-f", tools.FluxCRDs).OK()
	// There is no helm-controller, so the tests run Helm in its place.
	c.Apply(harness.SchemalessCRD("helm.toolkit.fluxcd.io", "helmreleases", "HelmRelease"))
	c.AwaitEstablished()
	start := func(name string, args ...string) {
		startController(c, "flux-system", name, append([]string{
			"RUNTIME_NAMESPACE=flux-system", filepath.Join(tools.Flux, name), "--metrics-addr", address(c), "--health-addr", address(c), "--max-retry-delay=3s",
		}, args...)...)
	}
	storage := address(c)
	start("source-controller", "--storage-path", harness.TempDir(c), "--storage-addr", storage, "--storage-adv-addr", storage)
	start("kustomize-controller", "--requeue-dependency=1s")
}

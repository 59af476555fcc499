//go:build gitops

package gitops

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// argoCD retries a failed sync quickly, and for as long as a test takes.
var argoCD = tool{
	kind: "Application", resource: "application", namespace: "argocd",
	manifest: func(name, target string) string {
		return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec: %s
`, name, applicationSpec(name, target))
	},
	refresh: func(c *harness.Cluster, name string) {
		c.Kubectl("annotate", "--overwrite", "application", name, "-n", "argocd", "argocd.argoproj.io/refresh=hard").OK()
	},
	// The sync status will not do: a new CRD has no mark, and stays OutOfSync until the next refresh.
	synced: `{.status.operationState.syncResult.revision} {.status.operationState.phase} {.operation.sync.prune}`, syncedAt: "%s Succeeded ",
}

func applicationSpec(name, target string) string {
	return fmt.Sprintf(`{project: default, source: {repoURL: "%s/%s", path: ., targetRevision: main}, `+
		`destination: {server: "https://kubernetes.default.svc", namespace: "%s"}, `+
		`syncPolicy: {automated: {prune: true, allowEmpty: true}, retry: {limit: -1, refresh: true, backoff: {duration: 2s, factor: 1}}}}`, gitURL, name, target)
}

func applicationSet(name, target string, elements ...string) string {
	var listed []string
	for _, element := range elements {
		listed = append(listed, "{name: "+element+"}")
	}
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: %s, namespace: argocd}
spec:
  generators: [{list: {elements: [%s]}}]
  template: {metadata: {name: "{{name}}"}, spec: %s}
`, name, strings.Join(listed, ", "), applicationSpec("{{name}}", target))
}

// argoCDSettings has every Deployment count as healthy, since no pod runs here and a wave waits for health.
const argoCDSettings = `apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}
data: {resource.customizations.health.apps_Deployment: 'return {status = "Healthy"}'}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: for-tests}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default}
spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}], clusterResourceWhitelist: [{group: "*", kind: "*"}]}
`

func startArgoCD(c *harness.Cluster, tools harness.GitOpsTools) {
	c.Kubectl("create", "namespace", "argocd").OK()
	if manifests := os.Getenv("ARGOCD_MANIFESTS"); manifests != "" {
		c.Kubectl("create", "-n", "argocd", "-f", manifests).OK()
	} else {
		c.Apply(argoCDKinds())
	}
	c.AwaitEstablished()
	c.Apply(argoCDSettings, "-n", "argocd")

	redisPort := strconv.Itoa(harness.FreePort(c))
	harness.Spawn(c, filepath.Join(c.Dir, "redis.log"), tools.Redis, "--bind", "127.0.0.1", "--port", redisPort, "--save", "")
	redis := "--redis=127.0.0.1:" + redisPort
	repoPort := harness.FreePort(c)
	start := func(name string, args ...string) {
		startController(c, "argocd", name, append([]string{
			"ARGOCD_BINARY_NAME=" + name, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false", "ARGOCD_SSH_DATA_PATH=" + c.Dir,
			"PATH=" + filepath.Dir(c.Tools.Helm3) + ":" + os.Getenv("PATH"), "ARGOCD_TLS_DATA_PATH=" + c.Dir, "ARGOCD_PLUGINSOCKFILEPATH=" + harness.TempDir(c), tools.ArgoCD,
		}, args...)...)
	}
	start("argocd-repo-server", redis, "--address=127.0.0.1", "--port", strconv.Itoa(repoPort), "--disable-tls", "--revision-cache-expiration=1s")
	start("argocd-application-controller", redis, "-n", "argocd", "--repo-server", harness.Loopback(repoPort), "--repo-server-plaintext")
	start("argocd-applicationset-controller", "-n", "argocd", "--argocd-repo-server", harness.Loopback(repoPort), "--repo-server-plaintext",
		"--metrics-addr", address(c), "--probe-addr", address(c), "--webhook-addr", address(c))
}

// argoCDKinds are CRDs without schemas. Only an ApplicationSet has a status subresource.
func argoCDKinds() string {
	crd := func(plural, kind string) string {
		return strings.Replace(harness.SchemalessCRD("argoproj.io", plural, kind), "name: v1\n", "name: v1alpha1\n", 1)
	}
	plain := strings.ReplaceAll(crd("applications", "Application")+"---\n"+crd("appprojects", "AppProject"), "    subresources: {status: {}}\n", "")
	return plain + "---\n" + crd("applicationsets", "ApplicationSet")
}

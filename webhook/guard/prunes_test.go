package guard_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

const (
	argoCD = "system:serviceaccount:argocd:operator"
	// inSource lists the operator's workload and rights in an Application's status.
	inSource = `resources: [{group: apps, kind: Deployment, namespace: acme, name: controller-a}, ` +
		`{group: rbac.authorization.k8s.io, kind: ClusterRoleBinding, name: acme-rights}]`
)

// installSyncing installs an operator whose Application prunes at revision "new", and has some status.
func installSyncing(c *memtest.Cluster, status string) {
	c.Helper()
	// Lifeguard believes an Application only where a ServiceAccount has the rights to deploy.
	c.Apply(manifest.Namespace("argocd"), manifest.ClusterRole("anything", `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`),
		manifest.Binding("ClusterRoleBinding", "argocd", "anything"))
	c.Apply(harness.SchemalessCRD("argoproj.io", "applications", "Application"),
		"apiVersion: argoproj.io/v1\nkind: Application\nmetadata: {name: acme, namespace: argocd}\noperation: {sync: {prune: true, revision: new}}\n")
	c.Kubectl("patch", "application/acme", "-n", "argocd", "--subresource=status", "-p", "status: {"+status+"}").OK()
	tracked := func(id string) string { return fmt.Sprintf("annotations: {%s: %q}", argocd.TrackingAnnotation, id) }
	c.Apply(acme.Bundle.
		WithMetadata(tracked("acme:apps/Deployment:acme/controller-a"), "deployment").
		WithMetadata(tracked("acme:rbac.authorization.k8s.io/ClusterRoleBinding:acme/acme-rights"), "cluster binding").String(), acme.Dependent)
}

// pruneAtOnce deletes the operator's workload and its rights side by side, as a sync does.
func pruneAtOnce(c *memtest.Cluster) (workload, rights harness.Result) {
	prune := func(object string) harness.Result {
		return c.As(argoCD).Kubectl("delete", object, "-n", acme.Name, "--cascade=foreground")
	}
	var pruning sync.WaitGroup
	pruning.Go(func() { rights = prune("clusterrolebinding/acme-rights") })
	workload = prune("deployment/controller-a")
	pruning.Wait()
	return workload, rights
}

// The real Argo CD shows these states only in a race.
func TestAPruneThatItsApplicationDoesNotShowIsRefusedToo(t *testing.T) {
	for name, status := range map[string]string{
		"the comparison of another revision": "sync: {revision: old}, " + inSource,
		"one that lists the old source":      "sync: {revision: new}, " + inSource,
		"one that failed":                    "sync: {revision: new}, resources: []",
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				installSyncing(c, status)
				census := c.CensusOf(acme.Bundle.String())
				// A verdict would otherwise wait for this widget, while the other parts go.
				c.Kubectl("delete", acme.Widgets, "w").OK()
				workload, rights := pruneAtOnce(c)
				workload.Fails("refused to prune Deployment", "default/w")
				rights.Fails(partIsHeld)
				census.Intact()

				c.Finalize("default", acme.Widgets+"/w")
				workload, rights = pruneAtOnce(c)
				workload.OK()
				rights.OK()
			})
		})
	}
}

func TestArgoCDMayDeleteAWorkloadToReplaceIt(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		installSyncing(c, "sync: {revision: new}, "+inSource)
		c.As(argoCD).Kubectl("delete", "deployment/controller-a", "-n", acme.Name).OK("allows the request")
	})
}

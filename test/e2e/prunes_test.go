package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// The real Argo CD shows these states only in a race, so kubectl sends its requests.
func TestAPruneThatItsApplicationDoesNotShowIsRefusedToo(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard("")
	create(c, namespace("argocd"), harness.SchemalessCRD("argoproj.io", "applications", "Application"))
	c.Kubectl("create", "clusterrolebinding", "argocd", "--clusterrole=cluster-admin", "--serviceaccount=argocd:controller").OK()

	const inSource = `resources: [{group: apps, kind: Deployment, namespace: NAME, name: controller-a}, ` +
		`{group: rbac.authorization.k8s.io, kind: ClusterRoleBinding, name: NAME-rights}]`
	for name, status := range map[string]string{
		"the comparison of another revision": "sync: {revision: old}, " + inSource,
		"one that lists the old source":      "sync: {revision: new}, " + inSource,
		"one that failed":                    "sync: {revision: new}, resources: []",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(c.For(t), "pruned")
			census := syncingOperator(o, status)
			// A verdict would otherwise wait for this, while the other parts go.
			o.Cluster.Kubectl("delete", o.CRD(), "w", "--wait=false").OK()

			workload, rights := pruneAtOnce(o)
			workload.Fails("refused to prune Deployment", "default/w")
			rights.Fails("holds the parts of its operator")
			census.Intact()

			o.Finalize("w")
			workload, rights = pruneAtOnce(o)
			workload.OK()
			rights.OK()
		})
	}

	t.Run("but not a replacement", func(t *testing.T) {
		t.Parallel()
		o := newOperator(c.For(t), "replaced")
		syncingOperator(o, "sync: {revision: new}, "+inSource)
		o.Cluster.Kubectl("delete", "deployment/controller-a", "-n", o.Name, asArgoCD).OK("allows the request")
	})
}

const asArgoCD = "--as=system:serviceaccount:argocd:controller"

// syncingOperator installs an operator whose Application prunes at revision "new", and has some status.
func syncingOperator(o standin.Operator, status string) harness.Census {
	c := o.Cluster
	c.Helper()
	named := strings.NewReplacer("NAME", o.Name).Replace
	create(c, named("apiVersion: argoproj.io/v1\nkind: Application\nmetadata: {name: NAME, namespace: argocd}\noperation: {sync: {prune: true, revision: new}}\n"))
	c.Kubectl("patch", "application/"+o.Name, "-n", "argocd", "--subresource=status", "--type=merge", "-p", named("status: {"+status+"}")).OK()

	tracked := func(id string) string {
		return fmt.Sprintf("annotations: {%s: %q}", argocd.TrackingAnnotation, named(id))
	}
	bundle := o.Bundle().
		WithMetadata(tracked("NAME:apps/Deployment:NAME/controller-a"), "deployment").
		WithMetadata(tracked("NAME:rbac.authorization.k8s.io/ClusterRoleBinding:NAME/NAME-rights"), "cluster binding")
	applyOperator(o, bundle)
	c.AwaitRegistered("application/"+o.Name, "-n", "argocd")
	return c.CensusOf(bundle.String())
}

// pruneAtOnce deletes the operator's workload and its rights side by side, as a sync does.
func pruneAtOnce(o standin.Operator) (workload, rights harness.Result) {
	prune := func(object string) harness.Result {
		return o.Cluster.Kubectl("delete", object, "-n", o.Name, asArgoCD, "--cascade=foreground", "--wait=false")
	}
	var pruning sync.WaitGroup
	pruning.Go(func() { rights = prune("clusterrolebinding/" + o.Name + "-rights") })
	workload = prune("deployment/controller-a")
	pruning.Wait()
	return workload, rights
}

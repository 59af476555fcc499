package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// newOperator describes an operator under a name that no other test uses.
func newOperator(c *harness.Cluster, prefix string) standin.Operator {
	return standin.Operator{Cluster: c, Name: unique(prefix)}
}

// upgradeTo upgrades a release to a chart of other manifests.
func upgradeTo(release harness.Release, manifests ...string) harness.Result {
	release.Cluster.Helper()
	return chart(release.Cluster, release.Namespace, release.Name, manifests...).Helm("upgrade")
}

// installOperator installs a chart of the operator, and gives it a widget named "w".
func installOperator(o standin.Operator) (harness.Release, standin.Bundle) {
	o.Cluster.Helper()
	bundle := o.Bundle().Without("namespace")
	release := chart(o.Cluster, o.Name, o.Name, bundle.String())
	release.Helm("install").OK()
	o.AddWidget("w")
	o.AwaitGuarded()
	return release, bundle
}

func TestAnUpgradeOrARollbackThatRemovesTheOperatorIsRefusedWhole(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		o := newOperator(c, "subchart")
		release := chart(c, o.Name, o.Name, o.Bundle().Only("crd", "empty crd").String())
		dir, err := filepath.Rel(c.Dir, release.Chart)
		harness.Check(t, err)
		c.Write(dir+"/Chart.yaml", "apiVersion: v2\nname: umbrella\nversion: 0.1.0\ndependencies: [{name: operator, condition: operator.enabled}]\n")
		c.Write(dir+"/charts/operator/Chart.yaml", "apiVersion: v2\nname: operator\nversion: 0.1.0\n")
		c.Write(dir+"/charts/operator/templates/all.yaml", o.Bundle().Without("namespace", "crd", "empty crd").String())
		off := []string{"--set", "operator.enabled=false"}
		release.Helm("install", off...).OK()
		release.Helm("upgrade", "--set", "operator.enabled=true").OK()
		o.AddWidget("w")
		o.AwaitGuarded()

		census := release.Census()
		override := "kubectl annotate --overwrite deployment.apps/controller-a crd-lifeguard.io/allow-delete=true -n " + o.Name
		release.Helm("upgrade", off...).Fails("refused to upgrade release", "1 Widget object would be undeletable: default/w", override)
		release.Helm("rollback", "1").Fails("refused to roll back release", "default/w")
		c.AwaitEvent("sh.helm.release.v1."+o.Name+".v3", "Refused", "Widget objects still depend on it")
		census.Intact()
		c.Kubectl("get", "secret", "sh.helm.release.v1."+o.Name+".v3", "-n", o.Name).Fails("NotFound")

		c.Kubectl(strings.Fields(override)[1:]...).OK()
		release.Helm("upgrade", off...).OK()
		c.AwaitGone("deployments", "-n", o.Name)
		c.Kubectl("get", o.CRD(), "w", "-n", "default").OK()
	})
}

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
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

func TestAnUpgradeThatDropsACRDOffersToKeepIt(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		o := newOperator(c, "moved")
		release, bundle := installOperator(o)
		census := release.Census()
		before := c.Stored(o.Group(), "widgets")
		moved := []string{bundle.Without("crd").String(), shipped(bundle.Only("crd").String())}
		annotate := "kubectl annotate --overwrite crd/" + o.CRD()
		upgradeTo(release, moved...).Fails("1 Widget object would be erased: default/w", annotate+" helm.sh/resource-policy=keep", annotate+" crd-lifeguard.io/allow-delete=erase")
		census.Intact()

		c.Kubectl("annotate", "crd/"+o.CRD(), "helm.sh/resource-policy=keep").OK()
		upgradeTo(release, moved...).OK().Omits("crd-lifeguard")
		wantEqual(t, before, c.Stored(o.Group(), "widgets"))

		upgradeTo(release, bundle.String()).OK()
		c.Kubectl("annotate", "crd/"+o.CRD(), "helm.sh/resource-policy-", "crd-lifeguard.io/allow-delete=true").OK()
		upgradeTo(release, moved...).Fails("would be erased")
		c.Kubectl("annotate", "--overwrite", "crd/"+o.CRD(), "crd-lifeguard.io/allow-delete=erase").OK()
		upgradeTo(release, moved...).OK()
		c.AwaitEvent(o.CRD(), "Overridden", `User "admin"`)
	})
}

func TestNoHarmlessUpgradeIsRefused(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, lifeguard *harness.Lifeguard) {
		o := newOperator(c, "harmless")
		release, bundle := installOperator(o)
		var lists atomic.Int32
		lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, o.Group()+"/v1/widgets", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			lists.Add(1)
			forward.ServeHTTP(w, r)
		}))
		hook := annotated(configMap("hook"), "helm.sh/hook: pre-upgrade")
		for _, next := range []standin.Bundle{
			bundle.Replace("settings-a", "settings-b").Replace("-rights", "-grants").Replace("name: leases", "name: locks"),
			bundle.Replace("controller-a", "controller-b").Replace("--first", "--second").Replace("manager-account", "other-account").Without("webhook", "empty crd"),
		} {
			upgradeTo(release, next.String(), hook).OK().Omits("crd-lifeguard")
		}
		c.AwaitGone("deployment/controller-a", "crd/gizmos."+o.Group(), "-n", o.Name)
		release.Helm("rollback", "1").OK().Omits("crd-lifeguard")
		wantEqual(t, 0, lists.Load())

		// Many charts' upgrade notes ask for this.
		o.AwaitGuarded()
		c.Kubectl("delete", "validatingwebhookconfiguration", o.Name+"-webhook").OK().Omits("Warning")
		c.Plugin("check", "deploy/controller-a", "-n", o.Name).OK("allowed, with a warning", "would be undeletable: default/w")
		c.Kubectl("delete", "deployment/controller-a", "-n", o.Name).OK("Warning", "would be undeletable: default/w")
		c.AwaitEvent("controller-a", "OperatorDeleted", o.Name)
		upgradeTo(release, bundle.Replace("track: first", "track: second").String()).OK()
	})
}

func TestAChartsOwnObjectGoesWithItsCRDOnlyIfBothAreDropped(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("own"))
		release := s.install([]string{s.crd(), configMap("settings")}, s.widget("probe", ""))
		crd := "crd/widgets." + s.group
		own := s.widget("own", "")
		erased := "would be erased: " + s.name + "/own"
		c.Kubectl("delete", "widgets."+s.group, "probe", "-n", s.name).OK()
		c.AwaitGuarded(s.name, s.name)
		upgradeTo(release, s.crd(), own).OK()
		c.Kubectl("delete", crd).Fails(erased)
		upgradeTo(release, shipped(s.crd()), own).Fails(erased)

		create(c, claim(s.name, "data", s.childOf("own")))
		upgradeTo(release, configMap("settings")).Fails(erased)
		c.Kubectl("get", "pvc/data", "widgets."+s.group+"/own", "-n", s.name, "-o", "yaml").OK().Omits("deletionTimestamp")

		c.Kubectl("delete", "pvc/data", "-n", s.name).OK()
		upgradeTo(release, configMap("settings")).OK().Omits("crd-lifeguard")
		c.AwaitGone(crd)
	})
}

func TestAnAllowedUninstallWarnsOfWebhooksThatTheOperatorMade(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		o := newOperator(c, "leftover")
		release := chart(c, o.Name, o.Name, o.Bundle().Without("namespace").String())
		release.Helm("install").OK()
		c.Apply(o.Bundle().Only("webhook").Replace("-webhook", "-at-run-time").String())
		c.AwaitGuarded(o.Name, o.Name)
		command := "kubectl delete validatingwebhookconfiguration/" + o.Name + "-at-run-time"
		c.Plugin("check", o.Name, "-n", o.Name).OK(command)
		release.Helm("uninstall").OK("will refuse requests without its Service", command).Omits(o.Name + "-webhook")
		c.Kubectl(strings.Fields(command)[1:]...).OK()
	})
}

package guard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func TestAnUpgradeOrARollbackThatRemovesTheOperatorIsRefusedWhole(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		onlyCRDs := acme.Chart.Only("crd", "empty crd").String()
		release := c.Install([]string{onlyCRDs}, acme.Dependent)
		release.Upgrade(acme.Chart.String()).OK()
		census := release.Census()
		refusal := release.Upgrade(onlyCRDs).Fails("refused to upgrade release", "1 Widget object would be undeletable: default/w")
		release.Rollback(1).Fails("refused to roll back release", "default/w")
		c.WantEvent("sh.helm.release.v1.acme.v3", "Refused", "Widget objects still depend on it")
		census.Intact()

		c.Follow(refusal, "kubectl annotate --overwrite deployment.apps/controller-a crd-lifeguard.io/allow-delete=true -n acme").OK()
		release.Upgrade(onlyCRDs).OK()
		c.WantGone(acme.Name, "deployment/controller-a")
		c.WantAlive("default", acme.Widgets+"/w")
	})
}

func TestAnUpgradeThatDropsACRDOffersToKeepIt(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
		census := release.Census()
		before := c.List(acme.Widgets)
		moved := []string{acme.Chart.Without("crd").String(), shippedCRD}
		const annotate = "kubectl annotate --overwrite crd/widgets.acme.example "
		refusal := release.Upgrade(moved...).Fails("1 Widget object would be erased: default/w")
		census.Intact()

		c.Follow(refusal, annotate+"helm.sh/resource-policy=keep").OK()
		release.Upgrade(moved...).OK().Omits("crd-lifeguard")
		memtest.WantEqual(c, before, c.List(acme.Widgets))

		release.Upgrade(acme.Chart.String()).OK()
		c.Kubectl("annotate", "crd", acme.Widgets, "helm.sh/resource-policy-", "crd-lifeguard.io/allow-delete=true").OK()
		release.Upgrade(moved...).Fails("would be erased")
		c.Follow(refusal, annotate+"crd-lifeguard.io/allow-delete=erase").OK()
		release.Upgrade(moved...).OK()
		c.WantEvent(acme.Widgets, "Overridden", `User "admin"`)
		memtest.WantNames(c, c.Saved(acme.Widgets), "w")
	})
}

func TestNoHarmlessUpgradeIsRefusedOrListsObjects(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
		c.Lifeguard.Inject(memtest.On(http.MethodGet, "acme.example/v1/widgets", memtest.Before(func() { c.Error("the widgets were listed") })))
		for _, next := range []standin.Bundle{
			acme.Chart.Replace("settings-a", "settings-b").Replace("-rights", "-grants").Replace("name: leases", "name: locks"),
			acme.Chart.Replace("controller-a", "controller-b").Replace("--first", "--second").Replace("manager-account", "other-account").Without("webhook", "empty crd"),
		} {
			release.Upgrade(next.String()).OK().Omits("crd-lifeguard")
		}
		c.WantGone(acme.Name, "deployment/controller-a", "crd/gizmos.acme.example")
		release.Rollback(1).OK().Omits("crd-lifeguard")
	})
}

// Many charts' upgrade notes ask for this.
func TestAPersonMayDeleteAWorkloadOrAWebhookConfiguration(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
		c.Kubectl("delete", "validatingwebhookconfiguration", "acme-webhook").OK().Omits("Warning")
		c.Plugin("check", "deployment/controller-a", "-n", acme.Name).OK("allowed, with a warning", "would be undeletable: default/w")
		c.Kubectl("delete", "deployment/controller-a", "-n", acme.Name).OK("Warning", "would be undeletable: default/w")
		c.WantEvent("controller-a", "OperatorDeleted", acme.Name)
		release.Upgrade(acme.Chart.Replace("track: first", "track: second").String()).OK()
	})
}

func TestAChartsOwnObjectGoesWithItsCRDOnlyIfBothAreDropped(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		const erased = "would be erased: acme/own"
		own := acme.Widget("own", "")
		release := c.Install([]string{acme.CRD, own})
		c.Kubectl("delete", "crd", acme.Widgets).Fails(erased)
		release.Upgrade(shippedCRD, own).Fails(erased)

		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("own")))
		release.Upgrade(manifest.ConfigMap("settings")).Fails(erased)
		c.WantAlive(acme.Name, "pvc/data", acme.Widgets+"/own")

		c.Kubectl("delete", "pvc/data", "-n", acme.Name).OK()
		release.Upgrade(manifest.ConfigMap("settings")).OK().Omits("crd-lifeguard")
		c.WantGone("", "crd/"+acme.Widgets)
	})
}

func TestAnAllowedUninstallWarnsOfWebhooksThatTheOperatorMade(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.Chart.String()}, acme.Chart.Only("webhook").Replace("-webhook", "-at-run-time").String())
		const command = "kubectl delete validatingwebhookconfiguration/acme-at-run-time"
		c.Plugin("check", acme.Name, "-n", acme.Name).OK(command)
		uninstall := release.Uninstall().OK("will refuse requests without its Service").Omits("acme-webhook")
		c.Follow(uninstall, command).OK()
	})
}

func TestAnUpgradeThatDropsABindingInAnotherNamespaceIsRefused(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		rest := []string{acme.CRD, manifest.LocalOperator(acme.Name, manifest.Controls(acme.Group))}
		binding := manifest.WithMetadata(manifest.Binding("RoleBinding", acme.Name, acme.Name), "namespace: default")
		release := c.Install(append(rest, binding), acme.Dependent)
		release.Upgrade(rest...).Fails("undeletable: default/w")
	})
}

func TestASiblingWithWildcardRightsIsNoHeir(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		sibling := strings.NewReplacer("name: operator, namespace", "name: server, namespace", "Name: operator", "Name: server", "image: none", "image: server",
			"{name: acme}", "{name: everything}", "name: acme}", "name: everything}", "app: operator", "app: server").
			Replace(manifest.Workload("Deployment", acme.Name) + "---\n" + manifest.ClusterRole(acme.Name, manifest.Writes("*", "*")) + "---\n" +
				"apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {name: acme}\n" +
				"roleRef: {kind: ClusterRole, name: acme}\nsubjects: [{kind: ServiceAccount, namespace: 'acme', name: server}]\n")
		release := c.Install([]string{acme.CRD, acme.Controller, sibling}, acme.Dependent)
		release.Upgrade(acme.CRD, sibling).Fails("undeletable: default/w")
		release.Upgrade(acme.CRD, acme.Controller).OK()
	})
}

func TestAnUpgradeThatCannotBeJudgedSaysSo(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		oversized := manifest.ConfigMap("large") + "# " + strings.Repeat("-", 300_000) + "\n"
		c.Install([]string{acme.CRD, acme.Controller}).Upgrade(acme.CRD, acme.Controller, oversized).OK("could not judge this upgrade")
	})
}

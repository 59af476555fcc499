package guard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// packageCRDs are a package manager's API: a namespaced kind like OLM's ClusterServiceVersion, and a
// cluster-scoped one like Crossplane's Provider and its revisions.
var packageCRDs = manifest.Documents(harness.SchemalessCRD("packages.example", "versions", "Version"),
	strings.Replace(harness.SchemalessCRD("packages.example", "providers", "Provider"), "Namespaced", "Cluster", 1))

func packageObject(kind, name, metadata string) string {
	return fmt.Sprintf("apiVersion: packages.example/v1\nkind: %s\nmetadata: {name: %s, namespace: acme%s}\n", kind, name, metadata)
}

// addPackage creates a Version or a Provider, and returns its name as kubectl takes it.
func addPackage(c *memtest.Cluster, kind, name, metadata string) string {
	c.Helper()
	c.Apply(packageCRDs, packageObject(kind, name, metadata))
	return strings.ToLower(kind) + ".packages.example/" + name
}

// ownedBy gives some objects of the bundle the metadata that ChildOf has returned.
func ownedBy(metadata string, keys ...string) standin.Bundle {
	return acme.Bundle.WithMetadata(strings.TrimPrefix(metadata, ", "), keys...)
}

// installOwned applies the operator with an owner for some of its objects, and the widget default/w.
func installOwned(c *memtest.Cluster, owner string, keys ...string) {
	c.Helper()
	c.Apply(ownedBy(c.ChildOf(acme.Name, owner), keys...).String(), acme.Dependent)
}

func TestTheLastOwnerOfAnOperatorIsRefusedUntilASuccessorTakesOver(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		owned := []string{"deployment", "service", "account"}
		old := addPackage(c, "Version", "old", "")
		installOwned(c, old, owned...)
		census := c.CensusOf(acme.Bundle.String())
		c.Plugin("check", old, "-n", acme.Name).Fails("would be undeletable: default/w")
		c.Kubectl("delete", old, "-n", acme.Name).Fails("refused to delete Version acme/old", "would be undeletable: default/w", "--cascade=orphan")
		c.WantEvent("old", "Refused", acme.Name)

		successor := addPackage(c, "Version", "new", "")
		c.Apply(ownedBy(c.ChildOf(acme.Name, old, successor), owned...).String())
		c.Kubectl("delete", old, "-n", acme.Name).OK().Omits("crd-lifeguard")
		memtest.Settle()
		c.Kubectl("delete", successor, "-n", acme.Name).Fails("default/w")
		c.Kubectl("delete", successor, "-n", acme.Name, "--cascade=orphan").OK()
		census.Intact()
	})
}

func TestAnOwnerAtAnyDepthIsRefusedAndItsOverrideIsCarriedOut(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		provider := addPackage(c, "Provider", "provider", "")
		installOwned(c, addPackage(c, "Provider", "revision", c.ChildOf("", provider)), "deployment", "crd", "empty crd")
		census := c.CensusOf(acme.Bundle.Only("deployment", "crd", "empty crd").String())
		c.Kubectl("delete", provider).Fails("would be erased and undeletable: default/w", "allow-delete=erase")
		c.Kubectl("annotate", provider, "crd-lifeguard.io/allow-delete=true").OK()
		c.Kubectl("delete", provider).Fails("would be erased")
		census.Intact()

		c.Kubectl("annotate", provider, "crd-lifeguard.io/allow-delete=erase").OK()
		c.Kubectl("delete", provider).OK("Saved 1 object")
		c.Finalize("default", acme.Widgets+"/w")
		census.Gone()
	})
}

func TestAReleaseThatHoldsOnlyTheOwnerOfACRDIsRefusedWhole(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		const template, erased = "provider.packages.example/template", "1 Widget object would be erased: acme/w"
		c.Apply(packageCRDs)
		release := c.Install([]string{packageObject("Provider", "template", ""), manifest.ConfigMap("settings")})
		c.Apply(manifest.WithMetadata(acme.CRD, c.ChildOf("", template)), plainWidget)
		census := release.Census()
		release.Uninstall().Fails(erased)
		release.Upgrade(manifest.ConfigMap("settings")).Fails(erased, template+" crd-lifeguard.io/allow-delete=erase")
		census.Intact()

		release.Override("erase")
		release.Uninstall().OK()
		c.WantGone("", "crd/"+acme.Widgets)
	})
}

func TestAnOwnersControllerMayReplaceItButNotErase(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		rights := strings.Replace(manifest.Writes("packages.example", "providers", "providers/status"), "get,", "delete, get,", 1)
		c.Apply(manifest.Namespace("manager"), manifest.Operator("manager", rights))
		manager := c.As("system:serviceaccount:manager:operator")
		workloads := addPackage(c, "Provider", "workloads", "")
		definitions := addPackage(c, "Provider", "definitions", "")
		installOwned(c, workloads, "deployment")
		installOwned(c, definitions, "crd")

		c.Kubectl("delete", workloads, "--dry-run=server").Fails("undeletable")
		manager.Kubectl("delete", definitions).Fails("would be erased")
		manager.Kubectl("delete", workloads).OK()
		c.WantGone(acme.Name, "deployment/controller-a")
	})
}

func TestATenantsOwnerReferencesAndMarksHoldUpNothing(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		provider := addPackage(c, "Provider", "provider", "")
		release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
		const marks = "meta.helm.sh/release-name: acme, meta.helm.sh/release-namespace: acme"
		c.Apply(manifest.Namespace("tenant"), manifest.WidgetCRD("tenant.example"), manifest.Widget("tenant.example", "tenant", "w", manifest.Finalized),
			manifest.Annotated(manifest.LocalOperator("tenant", manifest.Controls("tenant.example")), marks),
			manifest.WithMetadata(manifest.Workload("StatefulSet", "tenant"), c.ChildOf("", provider)))

		c.Plugin("check", provider).OK("takes nothing")
		release.Upgrade(acme.Chart.Without("empty crd").String()).OK().Omits("crd-lifeguard")
		// The deletion does not even depend on lifeguard.
		c.Lifeguard.Stop()
		c.Kubectl("delete", provider).OK().Omits("crd-lifeguard")
	})
}

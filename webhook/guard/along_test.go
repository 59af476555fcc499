package guard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// Tenants are cluster-scoped, and in the operator's API group. Certificates are another operator's.
const (
	tenants      = "tenants." + acme.Group
	certificates = "certificates.certs.example"
)

var (
	tenantCRD      = strings.Replace(harness.SchemalessCRD(acme.Group, "tenants", "Tenant"), "Namespaced", "Cluster", 1)
	certificateCRD = harness.SchemalessCRD("certs.example", "certificates", "Certificate")
	tenant         = "apiVersion: " + acme.Group + "/v1\nkind: Tenant\nmetadata: {name: team}\n"
)

func certificate(namespace, name, metadata string) string {
	return strings.Replace(manifest.Widget("certs.example", namespace, name, metadata), "Widget", "Certificate", 1)
}

// uncontrolled makes the owner references in some metadata ones that name no controller.
func uncontrolled(metadata string) string {
	return strings.ReplaceAll(metadata, "controller: true", "controller: false")
}

// addTenantsNamespace creates the Namespace "team", which the tenant owns.
func addTenantsNamespace(c *memtest.Cluster, contents ...string) {
	c.Helper()
	c.Apply(manifest.WithMetadata(manifest.Namespace("team"), c.ChildOf("", tenants+"/team")))
	c.Apply(contents...)
	memtest.Settle()
}

func TestAClaimInANamespaceThatAnErasedObjectOwnsCounts(t *testing.T) {
	const along = "And with them 1 Namespace (team) and 1 PersistentVolumeClaim (team/data)"
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{manifest.Shipped(tenantCRD), manifest.Operator(acme.Name, manifest.Writes(acme.Group, "*")), tenant})
		addTenantsNamespace(c, manifest.Claim("team", "data", ""))
		release.Uninstall().Fails("1 Tenant object would be erased: team", along)

		c.Kubectl("annotate", "crd", tenants, "crd-lifeguard.io/allow-delete=erase").OK()
		c.Kubectl("delete", "crd", tenants).Fails(along, "erase-unsaved")
		c.Plugin("drain", "crd/"+tenants, "--dry-run").OK("1 Namespace object (team)", "1 volume claim will be deleted: team/data")
		c.WantAlive("team", "pvc/data")
	})
}

func TestTheObjectsOfAnyKindInAnOwnedNamespaceCountAndAreSaved(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(certificateCRD)
		release := c.Install([]string{tenantCRD, tenant})
		addTenantsNamespace(c, certificate("team", "web", ""), certificate("default", "bystander", ""))
		release.Uninstall().Fails("1 Certificate object would be erased: team/web")

		release.Override("erase")
		undo := release.Uninstall().OK("Saved 2 objects")
		memtest.Settle()
		c.WantGone("team", certificates+"/web")
		memtest.WantNames(c, c.Saved(certificates), "web")
		c.Follow(undo, "kubectl lifeguard restore", "--yes").OK()
		c.WantAlive("team", certificates+"/web")
	})
}

func TestWhatAChartsOwnObjectOwnsCounts(t *testing.T) {
	for name, crd := range map[string]string{"the CRD stays": shippedCRD, "lifeguard would keep the CRD": acme.CRD} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				release := c.Install([]string{crd, acme.Controller, acme.Widget("main", "")})
				c.Apply(acme.Widget("part", c.ChildOfWidget("main")))
				c.Apply(acme.Widget("orders", uncontrolled(c.ChildOfWidget("part"))))
				const refusal = "1 Widget object would be erased: acme/orders"
				c.Plugin("check", acme.Name, "-n", acme.Name).Fails(refusal).Omits("keep the objects", "They stay")
				release.Uninstall().Fails(refusal).Omits("keep the objects")
				release.Override("true")
				release.Uninstall().Fails(refusal)

				release.Override("erase")
				release.Uninstall().OK("Saved 3 objects")
				memtest.WantNames(c, c.Saved(acme.Widgets), "main", "orders", "part")
			})
		})
	}
}

func TestWhatAChartsOwnObjectControlsIsSavedAndRefusesNothing(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(certificateCRD)
		rights := manifest.Operator(acme.Name, manifest.Controls(acme.Group), manifest.Writes("certs.example", "certificates"))
		release := c.Install([]string{acme.CRD, rights, acme.Widget("main", "")})
		// A whole first page of them comes before their controller.
		c.Apply(acme.Widget("middle", c.ChildOfWidget("main")))
		for _, suffix := range strings.Split("abcdefghijklmnopqrstuvwxy", "") {
			c.Apply(acme.Widget("leaf-"+suffix, c.ChildOfWidget("middle")))
		}
		c.Apply(certificate(acme.Name, "web", c.ChildOfWidget("middle")), certificate(acme.Name, "bystander", ""))
		release.Uninstall().OK("Saved 28 objects", "only those in the operator's API groups")
		memtest.WantNames(c, c.Saved(certificates), "web")
	})
}

func TestThePluginLooksForOwnedObjectsWhereTheServerDoesNot(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(certificateCRD)
		c.Install([]string{acme.CRD, acme.Controller, acme.Widget("main", "")})
		c.Apply(certificate(acme.Name, "web", uncontrolled(c.ChildOfWidget("main"))))
		refusal := c.Plugin("check", acme.Name, "-n", acme.Name).Fails("would go through, and do harm", "would be erased: acme/web", "does not look at "+certificates)
		c.Follow(refusal, "kubectl lifeguard backup").OK("1 Certificate object (acme/web)")
	})
}

func TestAKindThatErasedObjectsMayOwnMustBeListed(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(erasableCRD, tenantCRD, plainWidget)
		c.Lifeguard.Inject(memtest.On(http.MethodGet, "/tenants", memtest.Status(http.StatusForbidden)))
		c.Kubectl("delete", "crd", acme.Widgets).Fails("listing " + tenants + ", which the erased objects may own")
		c.Kubectl("annotate", "crd", acme.Widgets, "crd-lifeguard.io/allow-delete=erase-unsaved").OK()
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 1 object", "some objects may be erased unsaved")
	})
}

func TestCRDsThatAreErasedInTurnShareASnapshot(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(erasableCRD, manifest.Annotated(tenantCRD, "crd-lifeguard.io/allow-delete: erase"), tenant, acme.Widget("free", ""))
		c.Apply(acme.Widget("owned", c.ChildOf("", tenants+"/team")))
		first := c.Kubectl("delete", "crd", tenants).OK("Saved 2 objects")
		memtest.Settle()
		c.WantGone(acme.Name, acme.Widgets+"/owned")
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 3 objects")
		memtest.Settle()

		c.Follow(first, "kubectl lifeguard restore", "--yes").OK()
		c.WantAlive(acme.Name, acme.Widgets+"/owned", acme.Widgets+"/free")
	})
}

func TestTheOverrideOnADroppedCRDCoversWhatItsObjectsOwn(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, tenantCRD, acme.Controller}, tenant)
		c.Apply(acme.Widget("owned", c.ChildOf("", tenants+"/team")))
		c.Follow(release.Upgrade(acme.CRD, acme.Controller).Fails(), "kubectl annotate --overwrite crd/"+tenants+" crd-lifeguard.io").OK()
		release.Upgrade(acme.CRD, acme.Controller).OK("Saved 2 objects")
	})
}

func TestOrphaningIsNeitherAdvisedNorExcusedWhereAControllerCleansUp(t *testing.T) {
	for name, owner := range map[string]struct{ group, plural, kind, metadata string }{
		"a finalizer":             {"packages.example", "definitions", "Definition", manifest.Finalized},
		"a ClusterServiceVersion": {"operators.coreos.com", "clusterserviceversions", "ClusterServiceVersion", ""},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				object := owner.plural + "." + owner.group + "/o"
				c.Apply(acme.CRD, harness.SchemalessCRD(owner.group, owner.plural, owner.kind))
				c.Apply(strings.Replace(manifest.Widget(owner.group, acme.Name, "o", owner.metadata), "Widget", owner.kind, 1))
				c.Apply(acme.Bundle.WithMetadata(strings.TrimPrefix(c.ChildOf(acme.Name, object), ", "), "deployment").String(), acme.Dependent)
				memtest.Settle()
				c.Kubectl("delete", object, "-n", acme.Name).Fails("undeletable: default/w").Omits("orphan")
				c.Kubectl("delete", object, "-n", acme.Name, "--cascade=orphan").Fails("undeletable: default/w")

				c.Kubectl("annotate", object, "-n", acme.Name, "crd-lifeguard.io/allow-delete=true").OK()
				c.Kubectl("delete", object, "-n", acme.Name, "--cascade=orphan").OK("Saved 1 object", "as a precaution")
			})
		})
	}
}

package guard_test

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestTheOperatorsNamespaceIsRefusedUpFront(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD, acme.Controller}, acme.Dependent, acme.Widget("inside", ""))
		remove := []string{"delete", "namespace", acme.Name}
		c.Kubectl(remove...).Fails("would be erased and undeletable", "default/w", "acme/inside")
		c.Kubectl("annotate", "namespace", acme.Name, "crd-lifeguard.io/allow-delete=true").OK()
		c.Kubectl(remove...).Fails("1 Widget object would be erased: acme/inside")
		c.DeleteWidget(acme.Name, "inside")
		c.Apply(manifest.WithMetadata(manifest.Namespace(acme.Name), "finalizers: [example.com/wait]"))
		c.Kubectl(remove...).OK()

		// Once it is Terminating, nothing holds it up, override or not. The finalizer keeps it for that long.
		c.Kubectl("annotate", "namespace", acme.Name, "crd-lifeguard.io/allow-delete-").OK()
		c.Kubectl(remove...).OK().Omits("crd-lifeguard")
		c.WantGone(acme.Name, "deployment/operator")
	})
}

func TestObjectsInTheOperatorsNamespaceAreErasedWithIt(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		remove := func(namespace string) harness.Result {
			return c.Kubectl("delete", "namespace", namespace, "--dry-run=server")
		}
		c.Install([]string{shippedCRD, acme.Controller}, plainWidget)
		remove(acme.Name).Fails("1 Widget object would be erased: acme/w").Omits("stay")

		// Of a CRD whose operator runs elsewhere, an operator with wildcard rights is only a tenant.
		c.Apply(manifest.Namespace("wild"), manifest.Widget(acme.Group, "wild", "foreign", ""))
		c.Release("wild", "wild").Install(manifest.Shipped(manifest.WidgetCRD("wild.example")), manifest.Operator("wild", manifest.Writes("*", "*")))
		remove("wild").OK()
		c.Apply(manifest.Widget("wild.example", "wild", "w", ""))
		remove("wild").Fails("1 Widget object would be erased: wild/w").Omits("stay", "foreign")
	})
}

func TestANamespaceIsGuardedWhoeverInstalledItsOperator(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Controller,
			manifest.Namespace("tenant"), manifest.Workload("Deployment", "tenant"), manifest.Widget(acme.Group, "tenant", "theirs", acme.Finalized))
		remove := func(namespace string) harness.Result {
			return c.Kubectl("delete", "namespace", namespace, "--dry-run=server")
		}
		c.Kubectl("delete", "namespace", acme.Name).Fails("1 Widget object would be undeletable: tenant/theirs")
		remove("tenant").OK()

		c.Kubectl("annotate", "namespace", acme.Name, "crd-lifeguard.io/allow-delete=true").OK()
		remove(acme.Name).OK()
		c.Kubectl("annotate", "namespace", acme.Name, "crd-lifeguard.io/allow-delete-").OK()
		// Outside a hold, a person may always delete the workload. Then no operator runs there any more.
		c.Kubectl("delete", "deployment/operator", "-n", acme.Name).Fails(partIsHeld)
		c.As("colleague").Kubectl("delete", "deployment/operator", "-n", acme.Name).OK()
		memtest.Settle()
		remove(acme.Name).OK()
	})
}

func TestATerminatingNamespaceIsNotHeldUpByAnOwnerInIt(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		owner := addPackage(c, "Version", "only", "")
		installOwned(c, owner, "deployment")
		c.Kubectl("annotate", "namespace", acme.Name, "crd-lifeguard.io/allow-delete=true").OK()
		c.Kubectl("delete", "namespace", acme.Name).OK()
		c.WantGone(acme.Name, owner, "namespace/acme")
	})
}

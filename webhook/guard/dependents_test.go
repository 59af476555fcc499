package guard_test

import (
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestWhichObjectsCount(t *testing.T) {
	wantVerdicts(t, []verdictCase{
		{name: "dependents of another release", refusal: "unsaved and may destroy what they stand for: helm uninstall app -n acme",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				release := c.Install([]string{acme.CRD, acme.Controller})
				c.Release(acme.Name, "app").Install(plainWidget)
				return release
			}},
		{name: "only derived objects", saves: true,
			setUp: func(c *memtest.Cluster) *memtest.Release {
				return c.Install([]string{acme.CRD, acme.Controller}, acme.Widget("w", c.Derived()))
			}},
		{name: "owned object without a finalizer", refusal: "Widget acme/w belongs to ConfigMap parent",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				return c.Install([]string{acme.CRD, acme.Controller}, acme.Widget("w", c.Parented()))
			}},
		{name: "owned object with a finalizer", refusal: "Widget acme/w belongs to ConfigMap parent",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				return c.InstallBeside(acme.Controller, acme.Widget("w", c.Parented()+manifest.Finalized))
			}},
		{name: "derived object that owns a claim through a workload",
			refusal: "And with them 1 PersistentVolumeClaim (acme/data) and 1 StatefulSet (acme/operator)",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				release := c.Install([]string{acme.CRD}, acme.Widget("w", c.Derived()))
				c.Apply(manifest.WithMetadata(manifest.Workload("StatefulSet", acme.Name), c.ChildOfWidget("w")))
				c.Apply(manifest.Claim(acme.Name, "data", c.ChildOf(acme.Name, "statefulset/operator")))
				return release
			}},
		{name: "object that is being deleted", refusal: "kubectl wait --for=delete widgets.acme.example/w -n acme",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				release := c.InstallBeside(acme.Controller, finalizedWidget)
				c.Kubectl("delete", acme.Widgets, "w", "-n", acme.Name).OK()
				return release
			}},
		{name: "only the manifest's own object", saves: true,
			setUp: installing([]string{shippedCRD, acme.Controller, acme.Widget("own", "")})},
		{name: "the manifest's own object with a finalizer", refusal: "1 Widget object would be undeletable: acme/own",
			setUp: installing([]string{shippedCRD, acme.Controller, acme.Widget("own", manifest.Finalized)})},
		{name: "the same, and a pre-delete hook that runs no code", refusal: "1 Widget object would be undeletable: acme/own",
			setUp: installing([]string{shippedCRD, acme.Controller, acme.Widget("own", manifest.Finalized), inertHook})},
		{name: "the manifest's own object that owns a claim", refusal: "1 Widget object would be erased: acme/own",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				release := c.Install([]string{shippedCRD, acme.Controller, acme.Widget("own", "")})
				c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("own")))
				return release
			}},
	})
}

func TestAnObjectThatAnotherOperatorOwnsCounts(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, acme.Controller}, manifest.WidgetCRD("shop.example"), manifest.Widget("shop.example", acme.Name, "shop", ""))
		c.Apply(acme.Widget("db", c.ChildOf(acme.Name, "widgets.shop.example/shop")))
		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("db")))
		census := release.Census()
		c.Kubectl("delete", "crd", acme.Widgets).Fails("would be erased: acme/db")
		release.Uninstall().Fails("would be erased: acme/db", "Widget acme/db belongs to Widget shop")
		census.Intact()
	})
}

func TestAnOperatorsFinalizerOnABuiltInObjectCounts(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, manifest.Operator(acme.Name, manifest.Controls(acme.Group), manifest.Writes("", "services"))},
			manifest.WithMetadata(manifest.EmptyService("default", "web"), "finalizers: [services.acme.example/proxy]"),
			manifest.WithMetadata(manifest.EmptyService(acme.Name, "anothers"), "finalizers: [unrelated.test/proxy]"))
		census := release.Census()
		release.Uninstall().Fails("1 Service object would be undeletable: default/web", "Do not delete a built-in object").
			Omits("kubectl delete service", "drain")
		census.Intact()
		release.Override("true")
		release.Uninstall().OK()
		c.WantAlive("default", "service/web")
	})
}

func TestAnOperatorWithoutACRDIsGuardedByItsName(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(manifest.Namespace("balancer"), manifest.Ingress("balancer", "unnamed", ", finalizers: [ingress.elsewhere.test/resources]"))
		release := c.Release("balancer", "balancer").
			Install(manifest.Operator("balancer", manifest.Writes("networking.k8s.io", "ingresses")), manifest.EmptyWebhookConfiguration("balancer"))
		c.Plugin("check", "balancer", "-n", "balancer").OK("it looks after no CRD")

		c.Apply(manifest.Ingress("balancer", "web", ", finalizers: [balancer.vendor.test/resources]"))
		census := release.Census()
		release.Uninstall().Fails("1 Ingress object would be undeletable: balancer/web")
		c.Kubectl("delete", "namespace", "balancer").Fails("1 Ingress object would be undeletable")
		census.Intact()

		c.Finalize("balancer", "ingress/web")
		memtest.Settle()
		// It is no operator any more, so its uninstall does not depend on lifeguard.
		c.Lifeguard.Stop()
		release.As("colleague").Uninstall().OK()
		census.Gone()
	})
}

func TestAnUninstallWaitsForDependentsThatAreBeingDeleted(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		census := release.Census()
		c.Kubectl("delete", acme.Widgets, "w", "-n", acme.Name).OK()
		release.Uninstall().Fails("Being deleted already").Omits("timed out", "not fully in force")
		census.Intact()

		time.AfterFunc(3*time.Second, func() { c.Finalize(acme.Name, acme.Widgets+"/w") })
		release.Uninstall().OK()
		census.Gone()
	})
}

func TestASubchartWithWildcardRightsControlsTheGroupOfItsOwnObjects(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		// A record lacks the crds/ folder of a subchart.
		c.Apply(acme.CRD, certificateCRD, certificate("default", "unrelated", manifest.Finalized))
		subchart := "# Source: umbrella/charts/operator/templates/all.yaml\n" + manifest.Operator(acme.Name, manifest.Writes("*", "*"))
		release := c.Install([]string{subchart, acme.Widget("location", "")}, acme.Dependent)
		release.Uninstall().Fails("1 Widget object would be undeletable: default/w").Omits("unrelated")
	})
}

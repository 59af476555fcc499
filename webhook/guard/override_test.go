package guard_test

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestTheOverrideAcceptsOnlyWhatItSaysAndWorksOnce(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{keptCRD, acme.Controller, inertHook}, finalizedWidget)
		before := c.List(acme.Widgets)
		release.Override("yes")
		release.Uninstall().Fails("allow-delete=yes was ignored", "allow-delete=true")
		release.Override("true")
		release.Uninstall().OK()
		c.WantEvent("sh.helm.release.v1.acme.v1", "Overridden", `User "admin"`)
		memtest.WantEqual(c, before, c.List(acme.Widgets))

		release.Install(acme.CRD, acme.Controller)
		memtest.Settle()
		release.Uninstall().Fails("erased and undeletable", "allow-delete=true", "allow-delete=erase")
		release.Override("erase")
		release.Uninstall().OK("Saved 1 object")
		memtest.WantEqual(c, true, c.Get("", "crd/"+acme.Widgets).GetDeletionTimestamp() != nil)
	})
}

func TestAPassDoesNotOutliveItsCRD(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD}).Uninstall().OK()
		c.WantGone("", "crd/"+acme.Widgets)
		c.Install([]string{acme.CRD}, plainWidget)
		c.Kubectl("delete", "crd", acme.Widgets).Fails("would be erased")
	})
}

func TestAnOperatorMovesAndEveryObjectKeepsItsUID(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.Chart.String(), cleanUpHook}, acme.Dependent)
		census := c.CensusOf(acme.CRD, acme.Dependent)
		release.Override("true")
		release.Uninstall().Fails("A pre-delete hook may delete the objects", "--no-hooks")
		release.Attempt(memtest.Attempt{NoHooks: true}).OK("kept CRD widgets.acme.example and its objects")
		c.WantGone(acme.Name, "deployment/controller-a", "crd/gizmos.acme.example")

		c.Apply(manifest.Namespace("new"))
		moved := c.Release("new", "renamed").Install(acme.Chart.Replace("namespace: acme}", "namespace: new}").String())
		census.Intact()

		moved.Override("true")
		moved.Uninstall().OK("kept CRD")
		c.WantGone("", "crd/gizmos.acme.example")
		c.Apply(acme.Chart.String())
		census.Intact()
	})
}

func TestWarnModeRefusesNothing(t *testing.T) {
	for name, remove := range map[string]func(c *memtest.Cluster){
		"an uninstall": func(c *memtest.Cluster) {
			release := c.Install([]string{acme.CRD, acme.Controller}, plainWidget)
			census := release.Census()
			release.Uninstall().OK("would refuse to uninstall release", "would be erased: acme/w", "Saved 1 object as snapshot-")
			census.Gone()
			memtest.WantNames(c, c.Saved(acme.Widgets), "w")
			c.WantEvent("sh.helm.release.v1.acme.v1", "WouldRefuse", `User "admin"`)
		},
		"an upgrade": func(c *memtest.Cluster) {
			c.Install([]string{acme.Chart.String()}, acme.Dependent).Upgrade(acme.CRD).OK("would refuse to upgrade release")
			c.WantGone(acme.Name, "deployment/controller-a")
		},
		"an owner": func(c *memtest.Cluster) {
			owner := addPackage(c, "Version", "only", "")
			installOwned(c, owner, "deployment")
			c.Kubectl("delete", owner, "-n", acme.Name).OK("would refuse to delete Version")
		},
		"a bundle": func(c *memtest.Cluster) {
			c.Apply(acme.Bundle.String(), acme.Dependent)
			c.DeleteAll(acme.Bundle.String()).OK("would refuse to delete namespace", "would refuse to delete CRD")
		},
	} {
		t.Run(name, func(t *testing.T) { memtest.RunGuarded(t, "mode: warn", remove) })
	}
}

package guard_test

import (
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func TestAnOverrideCountsAsItIsNowAndNotAsAWatchHasIt(t *testing.T) {
	for name, tc := range map[string]struct {
		// next is the upgrade's chart, and object takes the override that allows the upgrade.
		next             standin.Bundle
		object, override string
	}{
		"on a CRD":      {acme.Chart.Without("crd"), "crd/" + acme.Widgets, "erase"},
		"on a workload": {acme.Chart.Without("deployment"), "deployment/controller-a", "true"},
	} {
		annotate := []string{"annotate", tc.object, "-n", acme.Name}
		t.Run(name+", just set", func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
				c.Lifeguard.FreezeWatches("customresourcedefinitions", "deployments")
				c.Kubectl(append(annotate, names.AllowDelete+"="+tc.override)...).OK()
				release.Upgrade(tc.next.String()).OK()
			})
		})
		t.Run(name+", just withdrawn", func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
				census := release.Census()
				c.Kubectl(append(annotate, names.AllowDelete+"="+tc.override)...).OK()
				c.Lifeguard.FreezeWatches("customresourcedefinitions", "deployments")
				c.Kubectl(append(annotate, names.AllowDelete+"-")...).OK()
				release.Upgrade(tc.next.String()).Fails("refused to upgrade", "default/w")
				census.Intact()
			})
		})
	}
}

func TestASecondInstanceThatWasJustDeletedTakesNothingOver(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.InstallBeside(acme.Controller, neighbour("none:2"), acme.Dependent)
		census := release.Census()
		c.Lifeguard.FreezeWatches("deployments")
		c.Kubectl("delete", "deployment/operator", "-n", "other").OK()
		release.Uninstall().Fails("a Deployment on which the verdict rests has just changed", "try again").Omits("allow-delete")
		census.Intact()
	})
}

func TestASecondOwnerThatWasJustDeletedKeepsNothing(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		first := addPackage(c, "Version", "first", "")
		second := addPackage(c, "Version", "second", "")
		c.Apply(ownedBy(c.ChildOf(acme.Name, first, second), "deployment").String(), acme.Dependent)
		c.Lifeguard.FreezeWatches("versions", "deployments")
		c.Kubectl("delete", second, "-n", acme.Name).OK()
		c.Kubectl("delete", first, "-n", acme.Name).Fails("refused to delete Version acme/first")
		c.WantAlive(acme.Name, "deployment/controller-a")
	})
}

func TestABrokenWatchRefusesOnlyTheVerdictsThatNeedIt(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install(guardedChart, manifest.WidgetCRD("unused.example"))
		census := release.Census()
		mend := c.Lifeguard.BreakWatches("deployments")
		release.Uninstall().Fails("lifeguard's watch is not connected", "try again").Omits("allow-delete")
		census.Intact()
		c.Kubectl("delete", "crd", "widgets.unused.example").OK()

		mend()
		time.Sleep(time.Minute)
		release.Uninstall().OK()
		census.Gone()
	})
}

func TestAnUpgradeThatRenamesTheWorkloadWarnsOfNothingWhileAWatchLags(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
		c.Lifeguard.FreezeWatches("deployments")
		release.Upgrade(acme.Chart.Replace("controller-a", "controller-b").String()).OK().Omits("crd-lifeguard")
	})
}

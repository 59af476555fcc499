package guard_test

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestACRDIsGuardedWhoeverInstalledIt(t *testing.T) {
	for name, install := range map[string]func(c *memtest.Cluster){
		"no chart":        func(c *memtest.Cluster) { c.Apply(acme.CRD) },
		"a chart's crds/": func(c *memtest.Cluster) { c.Install([]string{shippedCRD}) },
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				install(c)
				c.Apply(plainWidget)
				c.Kubectl("delete", "crd", acme.Widgets).Fails("1 Widget object would be erased: acme/w", "allow-delete=erase")
				c.WantEvent(acme.Widgets, "Refused", "Widget objects still depend on it")
				c.DeleteWidget(acme.Name, "w")
				c.Kubectl("delete", "crd", acme.Widgets).OK()
				c.WantGone("", "crd/"+acme.Widgets)
			})
		})
	}
}

func TestInAnOutageOnlyTheCRDsOfGuardedGroupsStay(t *testing.T) {
	memtest.RunGuarded(t, "apiGroups: [acme.example]", func(c *memtest.Cluster) {
		c.Apply(acme.CRD, plainWidget, manifest.WidgetCRD("other.example"), manifest.Widget("other.example", acme.Name, "w", ""))
		c.Lifeguard.Stop()
		c.Kubectl("delete", "crd", acme.Widgets).Fails("failed calling webhook")
		c.Kubectl("delete", "crd", "widgets.other.example").OK()
	})
}

func TestAHoldCoversACRDOfAGroupThatIsNotGuarded(t *testing.T) {
	memtest.RunGuarded(t, "apiGroups: [acme.example]", func(c *memtest.Cluster) {
		release := c.InstallBeside(manifest.Documents(manifest.WidgetCRD("other.example"), acme.Controller), finalizedWidget)
		census := release.Census()
		release.Uninstall().Fails("would be undeletable")
		census.Intact()
	})
}

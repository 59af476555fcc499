package guard_test

import (
	"slices"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// partIsHeld is in the refusal of a delete that a hold on an operator's parts covers.
const partIsHeld = "so it also refuses your deletions of what its operator needs"

// reordered is the operator's bundle with some of its objects first.
func reordered(first ...string) string {
	return slices.Concat(acme.Bundle.Only(first...), acme.Bundle.Without(first...)).String()
}

func TestDeletingABundleLeavesTheOperatorWhole(t *testing.T) {
	for refused, bundle := range map[string]string{
		"namespace acme":           reordered("namespace"),
		"CRD widgets.acme.example": reordered("crd", "empty crd"),
	} {
		t.Run(refused+" first", func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				file := manifest.Documents(bundle, manifest.WithMetadata(manifest.ConfigMap("extra"), "namespace: acme"))
				c.Apply(file, acme.Dependent)
				census := c.CensusOf(bundle, acme.Dependent)
				c.WithInput(file).Plugin("check", "-f", "-").Fails(refused+": deletion would be refused", "default/w", "later in the file would stay")
				c.DeleteAll(file).Fails("refused to delete "+refused, "default/w")
				c.WantGone(acme.Name, "configmap/extra")
				census.Intact()

				// The hold from the refusal is not in the way of the next attempt.
				c.DeleteWidget("default", "w")
				c.WithInput(file).Plugin("check", "-f", "-").OK("deletion allowed")
				c.DeleteAll(file).OK()
				census.Gone()
			})
		})
	}
}

func TestWhatABundleListsBeforeItsFirstRefusalIsDeleted(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.Bundle.String(), acme.Dependent)
		early := acme.Bundle.Only("config", "crd", "secret").String()
		c.WithInput(early).Plugin("check", "-f", "-").Fails("would be deleted all the same: ConfigMap acme/settings-a")
		c.DeleteAll(early).Fails(partIsHeld)
		c.WantGone(acme.Name, "configmap/settings-a")
		c.WantAlive(acme.Name, "secret/credentials")

		// A hold binds only its user.
		c.As("colleague").Kubectl("delete", "secret/credentials", "-n", acme.Name).OK()
	})
}

func TestABundleThatStartsWithTheRightsLosesNoObject(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.Bundle.String(), acme.Dependent, acme.Widget("at-home", ""))
		// Without its binding, the role is no part of the operator.
		census := c.CensusOf(acme.Bundle.Without("cluster binding", "cluster role").String(), acme.Widget("at-home", ""))
		bundle := reordered("cluster binding", "namespace")
		c.WithInput(bundle).Plugin("check", "-f", "-").Fails("namespace acme: deletion would be refused", "would be erased: acme/at-home")
		c.DeleteAll(bundle).Fails("refused to delete namespace", "would be erased: acme/at-home")
		census.Intact()
	})
}

func TestNoPartIsHeldOfAnOperatorWhoseNamespaceIsGoing(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.Bundle.String(), manifest.Widget(acme.Group, "default", "w", ""))
		c.DeleteAll(acme.Bundle.String()).Fails("refused to delete CRD").Omits(partIsHeld)
		c.WantGone("", "validatingwebhookconfiguration/acme-webhook")
		c.WantAlive("default", acme.Widgets+"/w")
	})
}

func TestAHoldOnPartsGivesWayToHelm(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.Chart.String()}, acme.Dependent)
		c.Kubectl("delete", "crd", acme.Widgets).Fails("would be erased")
		release.Upgrade(acme.Chart.Replace("settings-a", "settings-b").String()).OK()
		c.WantGone(acme.Name, "configmap/settings-a")

		c.Kubectl("delete", "namespace", acme.Name).Fails("would be undeletable")
		c.DeleteWidget("default", "w")
		census := release.Census()
		release.Uninstall().OK()
		census.Gone()
	})
}

func TestAHoldOnPartsLastsAsLongAsItsCause(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.Bundle.String(), acme.Dependent)
		deletePart := func() harness.Result {
			return c.Kubectl("delete", "secret/credentials", "-n", acme.Name, "--dry-run=server")
		}
		c.Kubectl("delete", "crd", acme.Widgets).Fails("would be erased")
		time.Sleep(5 * time.Minute)
		deletePart().Fails("refused your deletion of CRD widgets.acme.example", partIsHeld, "kubectl lifeguard check crd/widgets.acme.example")

		c.DeleteWidget("default", "w")
		time.Sleep(10 * time.Second)
		deletePart().OK()
	})
}

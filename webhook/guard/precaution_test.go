package guard_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

var postDeleteHook = manifest.Annotated(manifest.CleanUpPod, "helm.sh/hook: post-delete")

func TestObjectsThatAPostDeleteHookWipesWereSavedFirst(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, acme.Controller, postDeleteHook}, plainWidget)
		release.Uninstall().Fails("A post-delete hook may delete the objects", "--no-hooks")
		release.Override("true")
		uninstall := release.Uninstall().OK("Saved 1 object", "as a precaution")

		c.Kubectl("delete", acme.Widgets, "w", "-n", acme.Name).OK()
		c.Follow(uninstall, "kubectl lifeguard restore", "--yes").OK("Created 1")
		c.WantAlive(acme.Name, acme.Widgets+"/w")
	})
}

func TestAnOperatorsObjectsAreSavedWhoeverRemovesIt(t *testing.T) {
	for name, remove := range map[string]func(*memtest.Cluster, *memtest.Release) harness.Result{
		"an uninstall": func(_ *memtest.Cluster, release *memtest.Release) harness.Result { return release.Uninstall() },
		"an upgrade": func(_ *memtest.Cluster, release *memtest.Release) harness.Result {
			return release.Upgrade(manifest.ConfigMap("only"))
		},
		"its Namespace": func(c *memtest.Cluster, _ *memtest.Release) harness.Result {
			return c.Kubectl("delete", "namespace", acme.Name)
		},
		"the deletion of the workload alone": func(c *memtest.Cluster, _ *memtest.Release) harness.Result {
			return c.Kubectl("delete", "deployment/operator", "-n", acme.Name)
		},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				// The operator only reads its tenants.
				c.Apply(tenantCRD, tenant)
				release := c.InstallBeside(acme.Controller, manifest.Widget(acme.Group, "default", "w", ""))
				remove(c, release).OK("Saved 2 objects as snapshot-", "as a precaution")
				memtest.WantNames(c, c.Saved(acme.Widgets), "team", "w")
			})
		})
	}
}

func TestNothingIsSavedForASuccessor(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.InstallBeside(acme.Controller, plainWidget)
		release.Upgrade(strings.Replace(acme.Controller, "{name: operator, namespace", "{name: renamed, namespace", 1)).OK()
		c.Plugin("restore").OK("There are no snapshots")
	})
}

func TestAHookMayWipeTheObjectsOfASuccessorToo(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.CRD, manifest.Namespace("twin"), manifest.Operator("twin", manifest.Controls(acme.Group)), acme.Dependent)
		c.Install([]string{acme.Controller}).Uninstall().OK().Omits("Warning")
		c.Install([]string{acme.Controller, postDeleteHook}).Uninstall().OK("Saved 1 object")
	})
}

func TestAPrecautionNeverRefuses(t *testing.T) {
	for warning, fault := range map[string]memtest.Fault{
		"could be saved as a precaution": memtest.Status(http.StatusForbidden),
		"still being saved as snapshot-": memtest.Before(func() { time.Sleep(20 * time.Second) }),
	} {
		t.Run(warning, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				release := c.InstallBeside(acme.Controller, plainWidget)
				census := release.Census()
				c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", fault))
				started := time.Now()
				uninstall := release.Uninstall().OK(warning)
				census.Gone()
				if waited := time.Since(started); waited > 8*time.Second {
					t.Errorf("Helm waited %s of simulated time, over a third of the deadline", waited)
				}

				time.Sleep(time.Minute)
				if name := regexp.MustCompile(`snapshot-[-0-9a-f]+`).FindString(uninstall.Output); name != "" {
					c.Plugin("restore", name, "--dry-run").OK("1 Widget object")
				}
			})
		})
	}
}

func TestPrecautionsLeaveRoomForErasures(t *testing.T) {
	memtest.RunGuarded(t, "snapshotLimit: 100Ki", func(c *memtest.Cluster) {
		release := c.InstallBeside(acme.Controller, noisyWidget("w"))
		release.Uninstall().OK("the quarter of snapshotLimit for precautions and derived objects is full")
		c.Plugin("restore").OK("There are no snapshots")
	})
}

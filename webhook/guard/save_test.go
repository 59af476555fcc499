package guard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestAnErasedNamespaceComesBackWithoutItsOverride(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.Bundle.String(), acme.Dependent, acme.Widget("at-home", ""), manifest.Claim(acme.Name, "data", ""))
		spec := c.Get(acme.Name, acme.Widgets+"/at-home").Object["spec"]
		c.Kubectl("annotate", "namespace", acme.Name, "crd-lifeguard.io/allow-delete=erase").OK()
		c.Kubectl("delete", "namespace", acme.Name).
			Fails("And with them 1 PersistentVolumeClaim (acme/data)", "kubectl lifeguard backup namespace/acme", "allow-delete=erase-unsaved")
		c.Kubectl("delete", "pvc/data", "-n", acme.Name).OK()
		deletion := c.Kubectl("delete", "namespace", acme.Name).OK("Saved 2 objects", "To undo the erasure", "That will not bring back")
		c.WantGone("", "namespace/acme")

		c.Follow(deletion, "kubectl lifeguard restore snapshot-", "--yes").OK("Created 2")
		memtest.WantEqual(c, spec, c.Get(acme.Name, acme.Widgets+"/at-home").Object["spec"])
		memtest.WantEqual(c, "", c.Get("", "namespace/acme").GetAnnotations()["crd-lifeguard.io/allow-delete"])
	})
}

func TestALateArrivalIsSaved(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, cleanUpHook})
		release.Attempt(whileHookRuns(func() { c.Apply(acme.Widget("late", "")) })).OK("would be erased: acme/late", "Saved 1 object")
		c.WantGone("", "crd/"+acme.Widgets)
		memtest.WantNames(c, c.Saved(acme.Widgets), "late")
	})
}

func TestALateArrivalThatOwnsAClaimKeepsItsCRD(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, cleanUpHook})
		release.Attempt(whileHookRuns(func() {
			c.Apply(acme.Widget("late", ""))
			c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("late")))
		})).OK("would be erased: acme/late", "Saved 1 object", "kept CRD widgets.acme.example")
		c.WantAlive(acme.Name, acme.Widgets+"/late", "pvc/data")
	})
}

func TestTheRemoversOwnObjectsAreSavedToo(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, acme.Widget("own", "")}, acme.Widget("report", c.Derived()))
		memtest.WantEqual(c, 1, strings.Count(release.Uninstall().OK().Output, "Saved 2 objects"))
		c.WantEvent("sh.helm.release.v1.acme.v1", "Saved", "will not bring back")
		memtest.WantNames(c, c.Saved(acme.Widgets), "own", "report")
	})
}

func TestASnapshotHasWhatComesAfterTheFirstPage(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		all := []string{erasableCRD, acme.Widget("zz-report", c.Derived())}
		for i := range 30 {
			all = append(all, acme.Widget(fmt.Sprintf("w%02d", i), ""))
		}
		c.Apply(all...)
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 31 objects")
		memtest.WantEqual(c, 31, len(c.Saved(acme.Widgets)))
	})
}

var erasableCRD = manifest.Annotated(acme.CRD, "crd-lifeguard.io/allow-delete: erase")

// installErasable installs a release with the override erase, and a noisy widget.
func installErasable(c *memtest.Cluster) (*memtest.Release, memtest.Census) {
	c.Helper()
	widget := noisyWidget("w")
	release := c.Install([]string{acme.CRD, acme.Controller}, widget)
	release.Override("erase")
	return release, c.CensusOf(acme.CRD, acme.Controller, widget)
}

func TestNothingIsErasedIfTheReplicaDiesWhileSaving(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release, census := installErasable(c)
		c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", memtest.Before(c.Lifeguard.Kill)))
		release.Uninstall().Fails()
		census.Intact()
	})
}

func TestNothingIsErasedIfTheSnapshotIsRejected(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release, census := installErasable(c)
		c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", memtest.Status(http.StatusForbidden)))
		release.Uninstall().Fails("could not be saved", "injected fault", "kubectl lifeguard backup acme", "allow-delete=erase-unsaved")
		census.Intact()
	})
}

func TestASaveThatOutlastsTheDeadlineGoesOnAndAllowsTheRetry(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(erasableCRD, plainWidget)
		c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", memtest.Before(func() { time.Sleep(20 * time.Second) })))
		c.Kubectl("delete", "crd", acme.Widgets).Fails("still being saved")
		c.WantAlive(acme.Name, acme.Widgets+"/w")
		time.Sleep(40 * time.Second)
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 1 object")
		memtest.WantNames(c, c.Saved(acme.Widgets), "w")
	})
}

func TestOnlyEraseUnsavedGetsPastASnapshotLimitThatIsFull(t *testing.T) {
	memtest.RunGuarded(t, "snapshotLimit: 100Ki", func(c *memtest.Cluster) {
		first, _ := installErasable(c)
		first.Uninstall().OK("Saved 1 object")
		memtest.Settle()

		second, census := installErasable(c)
		second.Uninstall().Fails("snapshotLimit is full")
		census.Intact()
		second.Override("erase-unsaved")
		second.Uninstall().OK("Some objects are erased unsaved")
	})
}

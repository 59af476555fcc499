package controller_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestOnlyASafeFinalizerOfAnObjectBeingDeletedIsRemovedAndOnlyAfterASnapshot(t *testing.T) {
	memtest.RunGuarded(t, safeValues, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Widget("living", acme.Finalized), acme.Widget("shared", ", finalizers: [acme.example/clean-up, example.com/other]"))
		c.Kubectl("delete", acme.Widgets, "shared", "-n", acme.Name).OK()
		stickWidgets(c, "stuck")
		awaitGrace()
		memtest.WantNames(c, c.List(acme.Widgets), "acme/living", "acme/shared")
		wantFinalizers(c, "living", "acme.example/clean-up")
		wantFinalizers(c, "shared", "example.com/other")
		memtest.WantNames(c, c.Saved(acme.Widgets), "shared", "stuck")
	})
}

func TestASafeFinalizerStaysWhileItsOperatorMayRunOrAClaimWouldGo(t *testing.T) {
	memtest.RunGuarded(t, safeValues, func(c *memtest.Cluster) {
		c.Apply(manifest.Operator(acme.Name, manifest.Writes("*", "*")), acme.CRD)
		stickWidgets(c, "plain", "db")
		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("db")))
		awaitGrace()
		c.WantEvent(acme.Widgets, "FinalizersKept", "Deployment acme/operator may write its objects")
		memtest.WantNames(c, c.List(acme.Widgets), "acme/db", "acme/plain")

		c.Kubectl("delete", "deployment/operator", "-n", acme.Name).OK()
		awaitGrace()
		c.WantEvent(acme.Widgets, "FinalizersKept", "volume claims would go with its objects, such as acme/data")
		memtest.WantNames(c, c.List(acme.Widgets), "acme/db")
	})
}

func TestAnObjectReplacedUnderTheSameNameKeepsItsFinalizer(t *testing.T) {
	memtest.RunGuarded(t, safeValues, func(c *memtest.Cluster) {
		c.Apply(acme.CRD)
		c.Lifeguard.Inject(memtest.On(http.MethodPatch, "/widgets/w", memtest.Before(func() {
			c.Finalize(acme.Name, acme.Widgets+"/w")
			c.Apply(acme.Widget("w", acme.Finalized))
		})))
		stickWidgets(c, "w")
		awaitGrace()
		c.WantAlive(acme.Name, acme.Widgets+"/w")
		wantFinalizers(c, "w", "acme.example/clean-up")
	})
}

func TestSnapshotsHaveASizeLimitAndExpire(t *testing.T) {
	memtest.RunGuarded(t, safeValues+"snapshotRetention: 2m\n", func(c *memtest.Cluster) {
		c.Apply(acme.CRD)
		// Each of the first two fits a Secret alone, and the third fits none.
		for name, size := range map[string]int{"first": 900 << 10, "second": 900 << 10, "huge": 1400 << 10} {
			c.Apply(acme.Widget(name, acme.Finalized) + "noise: " + manifest.Noise(size) + "\n")
		}
		c.Kubectl("delete", acme.Widgets, "first", "second", "huge", "-n", acme.Name).OK()
		time.Sleep(20 * time.Second)
		memtest.WantNames(c, c.Saved(acme.Widgets), "first", "second")
		memtest.WantNames(c, c.List(acme.Widgets), "acme/huge")
		wantFinalizers(c, "huge", "acme.example/clean-up")

		c.Finalize(acme.Name, acme.Widgets+"/huge")
		time.Sleep(4 * time.Minute)
		memtest.WantNames(c, c.Saved(acme.Widgets))
	})
}

func TestATerminatingCRDIsNotAdoptedWhileItsObjectOwnsAClaim(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(convertedCRD, acme.Widget("db", acme.Finalized))
		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("db")))
		c.Kubectl("delete", "crd", acme.Widgets).OK()
		c.InstallLifeguard("")
		awaitGrace()
		c.WantEvent(acme.Widgets, "DeletionPaused", "volume claims would go with its objects, such as acme/data")
		wantAdopted(c, false)

		c.Kubectl("delete", "pvc/data", "-n", acme.Name).OK()
		awaitGrace()
		wantAdopted(c, true)
		memtest.WantNames(c, c.Saved(acme.Widgets), "db")
	})
}

package guard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// noisyWidget has 80 kB that hardly compress.
func noisyWidget(name string) string {
	return acme.Widget(name, "") + "noise: " + manifest.Noise(80_000) + "\n"
}

// largeWidgets take a part of a snapshot each.
func largeWidgets(count int, metadata string) []string {
	var all []string
	for i := range count {
		all = append(all, acme.Widget(fmt.Sprintf("large-%d", i), metadata)+"noise: "+manifest.Noise(800_000)+"\n")
	}
	return all
}

// addOldSnapshot leaves a snapshot of one part that is old enough to make room.
func addOldSnapshot(c *memtest.Cluster) {
	c.Helper()
	c.Apply(erasableCRD, acme.Widget("precious", "")+"noise: "+manifest.Noise(800_000)+"\n")
	c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 1 object")
	c.Lifeguard.Stop()
	time.Sleep(25 * time.Hour)
	c.Lifeguard.Start()
}

func TestASnapshotIsEvictedOnlyForASaveThatSucceeds(t *testing.T) {
	memtest.RunGuarded(t, "snapshotLimit: 2500Ki", func(c *memtest.Cluster) {
		addOldSnapshot(c)
		c.Apply(append([]string{erasableCRD}, largeWidgets(4, "")...)...)
		c.Kubectl("delete", "crd", acme.Widgets).Fails("snapshotLimit is full")
		memtest.WantNames(c, c.Saved(acme.Widgets), "precious")

		c.Kubectl("delete", acme.Widgets, "large-3", "-n", acme.Name).OK()
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 3 objects")
		memtest.WantNames(c, c.Saved(acme.Widgets), "large-0", "large-1", "large-2")
	})
}

func TestDerivedObjectsEvictNothing(t *testing.T) {
	memtest.RunGuarded(t, "snapshotLimit: 1Mi", func(c *memtest.Cluster) {
		addOldSnapshot(c)
		c.Apply(append([]string{acme.CRD}, largeWidgets(1, c.Derived())...)...)
		c.Kubectl("delete", "crd", acme.Widgets).OK("Some objects are erased unsaved")
		memtest.WantNames(c, c.Saved(acme.Widgets), "precious")
	})
}

var unsavedCRD = manifest.Annotated(acme.CRD, "crd-lifeguard.io/allow-delete: erase-unsaved")

func TestEraseUnsavedKeepsWhatFitsTheFreeRoom(t *testing.T) {
	memtest.RunGuarded(t, "snapshotLimit: 2500Ki", func(c *memtest.Cluster) {
		addOldSnapshot(c)
		c.Apply(append([]string{unsavedCRD}, largeWidgets(4, "")...)...)
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 2 objects", "Some objects are erased unsaved")
		memtest.WantNames(c, c.Saved(acme.Widgets), "large-0", "large-1", "precious")
		c.Plugin("restore").OK().Omits("incomplete")
	})
}

func TestEraseUnsavedSavesTheOthersBesideAnObjectThatIsTooLarge(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(unsavedCRD, acme.Widget("a", ""), acme.Widget("huge", "")+"noise: "+manifest.Noise(1_450_000)+"\n", acme.Widget("z", ""))
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 2 objects", "too large for a snapshot")
	})
}

func TestEraseUnsavedWaitsForItsSave(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		var chart, objects []string
		for i := range 20 {
			kind := fmt.Sprintf("Kind%d", i)
			chart = append(chart, harness.SchemalessCRD(acme.Group, strings.ToLower(kind)+"s", kind))
			objects = append(objects, strings.Replace(acme.Widget(strings.ToLower(kind), ""), "Widget", kind, 1))
		}
		release := c.Install(chart, objects...)
		census := release.Census()
		release.Override("erase-unsaved")
		lift := c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", memtest.Before(func() { time.Sleep(2 * time.Second) })))
		release.Uninstall().Fails("still being saved")
		census.Intact()

		time.Sleep(time.Minute)
		lift()
		release.Uninstall().OK("Saved 20 objects").Omits("unsaved")
	})
}

func TestEraseUnsavedAcceptsAPassingCauseOnlyWhenItStrikesAgain(t *testing.T) {
	for name, fault := range map[string]memtest.Fault{
		"a refusal": memtest.Status(http.StatusServiceUnavailable),
		"a time-out": func(r *http.Request, api http.RoundTripper) (*http.Response, error) {
			time.Sleep(30 * time.Second)
			return memtest.Status(http.StatusGatewayTimeout)(r, api)
		},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				c.Apply(unsavedCRD, plainWidget)
				c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", fault))
				c.Kubectl("delete", "crd", acme.Widgets).Fails("try again")
				time.Sleep(time.Minute)
				c.Kubectl("delete", "crd", acme.Widgets).OK("Some objects are erased unsaved")
			})
		})
	}
}

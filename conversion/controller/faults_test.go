package controller_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestAStaleCacheNeverLeadsToARescue(t *testing.T) {
	memtest.RunGuarded(t, safeValues, func(c *memtest.Cluster) {
		c.Lifeguard.FreezeWatches("services", "deployments")
		var readsLive atomic.Bool
		c.Lifeguard.Inject(memtest.On(http.MethodGet, "/services/conversion", memtest.Before(func() { readsLive.Store(true) })))

		c.Apply(conversionService, acme.Controller, convertedCRD)
		stickWidgets(c, "w")
		awaitGrace()
		memtest.WantEqual(c, true, readsLive.Load())
		wantAdopted(c, false)
		wantFinalizers(c, "w", "acme.example/clean-up")
	})
}

func TestAFailedReadNeverLeadsToARescue(t *testing.T) {
	for _, path := range []string{"/services/conversion", "/acme.example/v1/widgets", "/customresourcedefinitions/" + acme.Widgets, "/rolebindings"} {
		t.Run(strings.TrimPrefix(path, "/"), func(t *testing.T) {
			memtest.RunGuarded(t, safeValues, func(c *memtest.Cluster) {
				lift := c.Lifeguard.Inject(memtest.On(http.MethodGet, path, memtest.Status(http.StatusInternalServerError)))
				c.Apply(convertedCRD, acme.Widget("bystander", ""))
				stickWidgets(c, "w")
				awaitGrace()
				wantAdopted(c, false)
				wantFinalizers(c, "w", "acme.example/clean-up")

				lift()
				awaitGrace()
				wantAdopted(c, true)
				memtest.WantNames(c, c.List(acme.Widgets), "acme/bystander")
			})
		})
	}
}

func TestOneCRDsFailureHoldsUpNoOther(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Lifeguard.Inject(memtest.On(http.MethodGet, "/abc.example/v1/widgets", memtest.Hang))
		c.Apply(strings.ReplaceAll(convertedCRD, acme.Group, "abc.example"), convertedCRD, acme.Widget("w", ""))
		time.Sleep(15 * time.Second)
		wantAdopted(c, true)
	})
}

func TestNoFinalizerIsRemovedUntilTheSnapshotIsWritten(t *testing.T) {
	memtest.RunGuarded(t, safeValues, func(c *memtest.Cluster) {
		lift := c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", memtest.Status(http.StatusForbidden)))
		c.Apply(acme.CRD)
		stickWidgets(c, "w")
		awaitGrace()
		wantFinalizers(c, "w", "acme.example/clean-up")

		lift()
		awaitGrace()
		c.WantGone(acme.Name, acme.Widgets+"/w")
		memtest.WantNames(c, c.Saved(acme.Widgets), "w")
	})
}

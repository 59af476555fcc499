package guard_test

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// onWatch applies a fault to lifeguard's watches of the widgets. It opens one after its last list, and before it answers.
func onWatch(c *memtest.Cluster, fault memtest.Fault) {
	c.Lifeguard.Inject(func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/widgets") && r.URL.Query().Has("watch") {
			return fault(r, forward)
		}
		return forward.RoundTrip(r)
	})
}

func TestWhatIsWrittenWhileADeletionIsAdmittedIsSaved(t *testing.T) {
	const erase = "crd-lifeguard.io/allow-delete=erase"
	for name, test := range map[string]struct {
		deleted string
		// before are the widgets that the verdict sees, and after those that are erased.
		before, after []string
	}{
		"a CRD without objects":       {deleted: "crd/" + acme.Widgets, after: []string{"changed", "late"}},
		"an erased CRD":               {deleted: "crd/" + acme.Widgets, before: []string{"changed", "same"}, after: []string{"changed", "late", "same"}},
		"a Namespace without objects": {deleted: "namespace/acme", after: []string{"changed", "late"}},
		"an erased Namespace":         {deleted: "namespace/acme", before: []string{"changed", "same"}, after: []string{"changed", "late", "same"}},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				c.Apply(acme.CRD, acme.Controller)
				for _, widget := range test.before {
					c.Apply(acme.Widget(widget, ""))
					c.Kubectl("annotate", "--overwrite", test.deleted, erase).OK()
				}
				memtest.Settle()
				onWatch(c, memtest.Before(sync.OnceFunc(func() {
					c.Apply(acme.Widget("late", ""), acme.Widget("changed", ", labels: {edit: first}"), acme.Widget("changed", ", labels: {edit: last}"))
				})))
				c.Kubectl("delete", test.deleted).OK()
				time.Sleep(2 * time.Second)
				c.WantGone("", test.deleted)

				_, name, _ := strings.Cut(test.deleted, "/")
				c.WantEvent(name, "Saved", "objects were written before that took effect")
				list := c.Plugin("restore").OK(strconv.Itoa(len(test.after)) + " objects")
				c.Plugin("restore", regexp.MustCompile(`snapshot-[0-9a-f-]+`).FindString(list.Output), "--yes").OK()
				for _, widget := range test.after {
					c.WantAlive(acme.Name, acme.Widgets+"/"+widget)
				}
				memtest.WantEqual(c, "last", c.Get(acme.Name, acme.Widgets+"/changed").GetLabels()["edit"])
			})
		})
	}
}

func TestOnlyWhatADeletionErasesIsFollowed(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Controller)
		memtest.Settle()
		onWatch(c, memtest.Before(sync.OnceFunc(func() {
			c.Apply(manifest.Widget(acme.Group, "default", "elsewhere", ""), acme.Widget("report", c.Derived()), acme.Widget("late", ""))
		})))
		c.Kubectl("delete", "namespace/acme").OK()
		time.Sleep(2 * time.Minute)
		memtest.WantNames(c, c.Saved(acme.Widgets), "late")
	})
}

func TestAWatchThatIsTurnedAwayStartsAgainAndSavesNothingTwice(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(erasableCRD, acme.Widget("saved", acme.Finalized))
		// Another webhook is slow, so the deletion is stored only some seconds after lifeguard's answer.
		c.API.Route("default", "slow", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			time.Sleep(3 * time.Second)
			c.Apply(acme.Widget("late", ""))
		}))
		c.Apply(manifest.SlowWebhook("slow", "service: {namespace: default, name: slow}", acme.Widgets))
		memtest.Settle()
		attempts := 0
		onWatch(c, func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
			if attempts++; attempts == 1 {
				return memtest.Status(http.StatusTooManyRequests)(r, forward)
			}
			return forward.RoundTrip(r)
		})
		c.Kubectl("delete", "crd", acme.Widgets).OK("Saved 1 object")
		time.Sleep(2 * time.Second)
		memtest.WantNames(c, c.Saved(acme.Widgets), "late", "saved")
		c.WantEvent(acme.Widgets, "Saved", "Saved 2 objects")
	})
}

func TestALateWriteThatCannotBeSavedIsReported(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.CRD)
		onWatch(c, memtest.Before(sync.OnceFunc(func() { c.Apply(acme.Widget("late", "")) })))
		c.Lifeguard.Inject(memtest.On(http.MethodPost, "/secrets", memtest.Status(http.StatusForbidden)))
		c.Kubectl("delete", "crd", acme.Widgets).OK()
		time.Sleep(2 * time.Second)
		c.WantEvent(acme.Widgets, "Saved", "erased unsaved")
	})
}

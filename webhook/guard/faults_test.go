package guard_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestAFailedListRefusesAndNamesTheCause(t *testing.T) {
	for cause, fault := range map[string]memtest.Fault{
		"HTTP 403":  memtest.Status(http.StatusForbidden),
		"HTTP 404":  memtest.Status(http.StatusNotFound),
		"HTTP 429":  memtest.Status(http.StatusTooManyRequests),
		"HTTP 500":  memtest.Status(http.StatusInternalServerError),
		"timed out": memtest.Hang,
	} {
		t.Run(cause, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				bystander := c.Release(acme.Name, "bystander").Install(manifest.WidgetCRD("bystander.example"))
				release := c.Install(guardedChart)
				census := release.Census()
				lift := c.Lifeguard.Inject(memtest.On(http.MethodGet, "acme.example/v1/widgets", fault))
				release.Uninstall().Fails("Could not list widgets.acme.example: " + cause)
				bystander.Uninstall().OK()
				census.Intact()

				lift()
				release.Uninstall().OK()
				census.Gone()
			})
		})
	}
}

func TestAHoldThatCannotBeStoredStillRefusesWhole(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, acme.Controller}, plainWidget)
		census := release.Census()
		c.Lifeguard.Inject(memtest.On(http.MethodPut, "/crd-lifeguard-holds", memtest.Status(http.StatusInternalServerError)))
		release.Uninstall().Fails("would be erased", "not fully in force")
		census.Intact()
	})
}

func TestOnlyAnUninstallWithTermsNeedsItsPassStored(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Lifeguard.Inject(memtest.On(http.MethodPut, "/crd-lifeguard-holds", memtest.Status(http.StatusInternalServerError)))
		harmless := c.Install([]string{acme.CRD, acme.Controller})
		census := harmless.Census()
		harmless.Uninstall().OK()
		census.Gone()

		overridden := c.Install([]string{acme.CRD, acme.Controller}, plainWidget)
		census = c.CensusOf(acme.CRD, acme.Controller, plainWidget)
		overridden.Override("true")
		overridden.Uninstall().Fails("crd-lifeguard refused to uninstall")
		census.Intact()
	})
}

func TestAVerdictListsOnlyTheDependents(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		for _, resource := range []string{"customresourcedefinitions", "deployments", "statefulsets", "daemonsets", "clusterroles", "clusterrolebindings", "rolebindings"} {
			c.Lifeguard.Inject(memtest.On(http.MethodGet, "/"+resource, func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
				// A read by name is a list with a field selector.
				if !r.URL.Query().Has("fieldSelector") {
					c.Errorf("%s were listed", resource)
				}
				return forward.RoundTrip(r)
			}))
		}
		release.Uninstall().Fails("would be erased and undeletable: acme/w")
		c.DeleteWidget(acme.Name, "w")
		release.Uninstall().OK()
	})
}

func TestOneNamespaceCannotUseUpTheHolds(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		crowded := installGuarded(c)
		c.Apply(manifest.Namespace("other"))
		other := c.Release("other", "other").Install(manifest.WidgetCRD("other.example"), manifest.EmptyWebhookConfiguration("other"))
		c.Apply(manifest.Widget("other.example", "other", "w", ""))
		for user := range removal.MaxHoldsPerNamespace {
			c.As(fmt.Sprintf("user-%d", user)).Kubectl("label", crowded.Record(), "-n", acme.Name, "status=uninstalling").
				Fails("refused to uninstall").Omits("not fully in force")
		}
		c.As("one-too-many").Kubectl("label", crowded.Record(), "-n", acme.Name, "status=uninstalling").Fails("refused to uninstall", "not fully in force")
		c.As("user-0").Kubectl("delete", "deployment/operator", "-n", acme.Name).Fails("refused your uninstall")

		census := other.Census()
		other.Uninstall().Fails("would be erased").Omits("not fully in force")
		census.Intact()
	})
}

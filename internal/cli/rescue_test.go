package cli_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// stick creates objects, and starts their deletion.
func stick(c *memtest.Cluster, manifests ...string) {
	c.Helper()
	c.Apply(manifests...)
	c.DeleteAll(manifests...).OK()
}

func TestRescueRefusesWhileTheOperatorRuns(t *testing.T) {
	for name, chart := range map[string][]string{
		"with rights by name":  {acme.CRD, acme.Controller},
		"with wildcard rights": {manifest.Shipped(acme.CRD), manifest.LocalOperator(acme.Name, manifest.Writes("*", "*"))},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Install(chart)
				stick(c, acme.Widget("w", acme.Finalized))
				c.Plugin("rescue", acme.Widgets, "--yes").Fails("still runs as Deployment acme/operator")
				c.Plugin("rescue", acme.Widgets, "--finalizer=foregroundDeletion").Exits(2, "never removed")
				memtest.WantNames(c, c.List(acme.Widgets), "acme/w")
			})
		})
	}
}

func TestTheUserMaySayThatAWorkloadIsNotTheOperator(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, manifest.Operator(acme.Name, manifest.Writes("*", "*")))
		stick(c, acme.Widget("w", acme.Finalized))
		const overrule = "--not-operator=deployment/acme/operator"
		c.Plugin("rescue", acme.Widgets, "--yes").Fails("Deployment acme/operator may write", overrule)
		c.Plugin("rescue", acme.Widgets, "--yes", overrule).OK("Cleared 1")
	})
}

func TestRescueOfANameThatMatchesNothingIsAnError(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Widget("w", acme.Finalized))
		c.Plugin("rescue", acme.Widgets, "w", "typo", "-n", acme.Name, "--yes").Exits(2, "has no object typo in namespace acme")
		c.Plugin("rescue", acme.Widgets, "w", "--yes").Exits(2, "has no object w in namespace default")
		c.WantAlive(acme.Name, acme.Widgets+"/w")
	})
}

func TestRescueTakesAFinalizerOffABuiltInObjectThatStays(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, manifest.Operator(acme.Name, manifest.Controls(acme.Group), manifest.Writes("", "services"))},
			manifest.WithMetadata(manifest.EmptyService("default", "web"), "finalizers: [services.acme.example/proxy]"))
		c.Plugin("rescue", "service/web", "--yes").Fails("still runs as Deployment acme/operator")

		release.Upgrade(acme.CRD).OK()
		c.Plugin("rescue", "service/web", "--yes").OK("These stay, without it", "Cleared 0, changed 1 that stay")
		c.WantAlive("default", "service/web")
		memtest.WantEqual(c, nil, c.Get("default", "service/web").GetFinalizers())
		memtest.WantEqual(c, []string{"services.acme.example/proxy"}, backedUp(c, "rescue")["web"].GetFinalizers())
	})
}

func TestRescueOfEverythingLeavesWhatNothingTiesToAnOperator(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, manifest.WithMetadata(manifest.EmptyService("default", "live"), acme.Finalized))
		stick(c, acme.Dependent, manifest.Ingress("default", "web", ", finalizers: [add-on.test/clean-up]"))
		c.Plugin("rescue", "namespace/default").OK("nothing to rescue")

		skipped := c.Plugin("rescue", "--all", "--yes").Fails("Cleared 1,", "Finalizer add-on.test/clean-up stays on 1 Ingress object (default/web)")
		c.WantGone("default", acme.Widgets+"/w")
		c.Follow(skipped, "kubectl lifeguard rescue", "--yes").OK("Cleared 1,")
		c.Plugin("rescue", "--all").OK("nothing to rescue")

		warning := c.Plugin("doctor").OK("deleting would hang for 1 object", "Healthy")
		c.Follow(warning, "kubectl lifeguard rescue services --live", "--yes").OK("Cleared 0, changed 1 that stay")
		memtest.WantEqual(c, nil, c.Get("default", "service/live").GetFinalizers())
	})
}

func TestASweepNamesWhatItCannotListAndReadsNoSecretWhole(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Inject(memtest.On(http.MethodGet, "/ingresses", memtest.Status(http.StatusForbidden)))
		c.Inject(memtest.On(http.MethodGet, "/secrets", func(r *http.Request, forward http.RoundTripper) (*http.Response, error) {
			if !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
				c.Error("Secrets were read whole")
			}
			return forward.RoundTrip(r)
		}))
		c.Plugin("doctor").Exits(2, "Could not examine the objects of ingresses.networking.k8s.io: HTTP 403").Omits("Healthy")
		c.Plugin("rescue", "--all").Fails("ingresses.networking.k8s.io: these could not be searched")
	})
}

func TestRescueLeavesWhatAStoppedOperatorComesBackTo(t *testing.T) {
	const webhook = "- {name: widgets.acme.example, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: webhook, namespace: acme}}, " +
		"rules: [{operations: [UPDATE], apiGroups: [acme.example], apiVersions: ['*'], resources: [widgets]}]}\n"
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.Bundle.String())
		stick(c, acme.Widget("w", acme.Finalized), acme.Widget("other", acme.Finalized))
		c.Apply(manifest.WebhookConfiguration("Validating", "checks", webhook))
		c.Kubectl("patch", "deployment/controller-a", "-n", acme.Name, "-p", "spec: {replicas: 0}").OK()
		webhooks := c.Get("", "validatingwebhookconfiguration/checks").Object["webhooks"]

		c.Plugin("rescue", "--all", "--yes").Fails("is only stopped: Deployment acme/controller-a is scaled to 0").Omits("Cleared")
		refused := c.Plugin("rescue", acme.Widgets, "w", "-n", acme.Name, "--yes").Fails("Webhook widgets.acme.example is down but not gone", "failed 1")
		c.WantAlive("", "validatingwebhookconfiguration/checks")

		c.Follow(refused, "kubectl lifeguard rescue", "--yes").OK("Exempt just these objects", "Cleared 1")
		memtest.WantNames(c, c.List(acme.Widgets), "acme/other")
		memtest.WantEqual(c, webhooks, c.Get("", "validatingwebhookconfiguration/checks").Object["webhooks"])
		c.Plugin("rescue", acme.Widgets, "--bypass-webhook=typo").Exits(2, "no admission webhook")
	})
}

func TestARescueThatCannotDeleteAnObjectLeavesItsChildrenAttached(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Widget("w", acme.Finalized))
		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("w")))
		owners := c.Get(acme.Name, "pvc/data").GetOwnerReferences()
		c.Inject(memtest.On(http.MethodDelete, "/widgets/w", memtest.Status(http.StatusForbidden)))
		c.Plugin("rescue", acme.Widgets, "w", "-n", acme.Name, "--yes").Fails("failed 1")
		memtest.WantEqual(c, owners, c.Get(acme.Name, "pvc/data").GetOwnerReferences())
	})
}

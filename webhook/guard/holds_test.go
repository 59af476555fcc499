package guard_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

var (
	webhookConfiguration = manifest.EmptyWebhookConfiguration(acme.Name)
	guardedChart         = []string{acme.CRD, acme.Controller, webhookConfiguration, manifest.ConfigMap("settings")}
)

// installGuarded installs an operator with a webhook configuration, and the widget acme/w, which depends on it.
func installGuarded(c *memtest.Cluster, more ...string) *memtest.Release {
	c.Helper()
	return c.Install(slices.Concat(guardedChart, more), finalizedWidget)
}

func TestAnImmediateRetryWorksOnceTheDependentIsGone(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		census := release.Census()
		release.Uninstall().Fails("1 Widget object would be erased and undeletable: acme/w")
		census.Intact()
		c.WantEvent("sh.helm.release.v1.acme.v1", "Refused", `User "admin"`)

		release.Uninstall().Fails()
		c.DeleteWidget(acme.Name, "w")
		release.Uninstall().OK().Omits("Warning")
		census.Gone()
	})
}

func TestAHoldOutlastsAStalledHelmAndBindsOnlyItsUser(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		census := release.Census()
		byHand := []string{"delete", "--dry-run=server", "-n", acme.Name, "deployment/operator", "validatingwebhookconfiguration/acme"}
		release.Attempt(memtest.Attempt{BeforeDeletes: func() {
			c.Kubectl(byHand...).Fails("kubectl lifeguard check acme")
			c.As("colleague").Kubectl(byHand...).OK()
			time.Sleep(9 * time.Minute)
		}}).Fails("would be erased")
		census.Intact()
	})
}

func TestAHoldEndsAfterTenMinutesAndNowGetsPastIt(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		installGuarded(c).Uninstall().Fails("would be erased")
		for _, object := range []string{"configmap/settings", "validatingwebhookconfiguration/acme"} {
			remove := []string{"delete", object, "-n", acme.Name, "--dry-run=server"}
			c.Kubectl(remove...).Fails("refused your uninstall of release acme/acme", "for 10 minutes", "add --now to kubectl delete", names.OffSwitch)
			c.Kubectl(append(remove, "--now")...).OK()
		}
		time.Sleep(10*time.Minute + 10*time.Second)
		c.Kubectl("delete", "configmap/settings", "validatingwebhookconfiguration/acme", "-n", acme.Name).OK()
	})
}

func TestDrainWorksUnderTheHoldOfItsRefusal(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{shippedCRD, acme.Controller, acme.Widget("own", acme.Finalized)})
		c.Follow(release.Uninstall().Fails(), "kubectl lifeguard drain", "--yes", "--timeout=1s").Fails("Deleted 1")
		c.Finalize(acme.Name, acme.Widgets+"/own")
		c.WantGone(acme.Name, acme.Widgets+"/own")
	})
}

func TestRescueWorksUnderTheHoldOfItsUser(t *testing.T) {
	const deadWebhook = "- {name: widgets.acme.example, admissionReviewVersions: [v1], sideEffects: None, " +
		"clientConfig: {service: {name: missing, namespace: acme}}, " +
		"rules: [{operations: [UPDATE], apiGroups: [acme.example], apiVersions: ['*'], resources: [widgets]}]}\n"
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, manifest.WebhookConfiguration("Validating", acme.Name, deadWebhook)}, finalizedWidget)
		release.Uninstall().Fails("would be erased")
		c.Kubectl("delete", "widgets.acme.example/w", "-n", acme.Name).OK()
		c.Plugin("rescue", acme.Widgets, "--yes", "--finalizer=example.com/clean-up").OK("Cleared")
		c.WantGone(acme.Name, acme.Widgets+"/w", "validatingwebhookconfiguration/acme")
	})
}

func TestAnUpgradeFreesOnlyWhatItDropsFromTheHoldOfAHelmAtWork(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c, manifest.ConfigMap("dropped"))
		var census memtest.Census
		release.Attempt(memtest.Attempt{BeforeDeletes: func() {
			release.Upgrade(guardedChart...).OK()
			c.WantGone(acme.Name, "configmap/dropped")
			census = release.Census()
		}}).Fails("would be erased")
		census.Intact()
	})
}

func TestTwoRefusedAttemptsAtOnceAreBothHeld(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		census := release.Census()
		release.Attempt(memtest.Attempt{BeforeDeletes: func() { release.Uninstall().Fails("would be erased") }}).Fails("would be erased")
		census.Intact()
	})
}

func TestASecondAttemptDoesNotStopAnAllowedOneHalfway(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{keptCRD, acme.Controller, manifest.ConfigMap("settings")})
		census := release.Census()
		release.Attempt(memtest.Attempt{BeforeDeletes: func() {
			c.Apply(acme.Widget("late", manifest.Finalized))
			release.Uninstall().OK("acme/late").Omits("drain")
		}}).OK()
		census.Gone()
	})
}

func TestASecondAttemptErasesNothingThatCameAfterTheFirst(t *testing.T) {
	for name, chart := range map[string][]string{
		"without a hook": {acme.CRD, acme.Controller},
		"with a hook":    {acme.CRD, acme.Controller, cleanUpHook},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				release := c.Install(chart)
				release.Attempt(memtest.Attempt{BeforeDeletes: func() {
					c.Apply(acme.Widget("late", ""))
					release.Uninstall().OK("kept CRD widgets.acme.example")
				}}).OK()
				c.WantGone(acme.Name, "deployment/operator")
				c.WantAlive(acme.Name, acme.Widgets+"/late")
			})
		})
	}
}

func TestAReleaseThatWasTakenOverIsRefusedWhole(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		old := c.Release(acme.Name, "old").Install(acme.CRD, acme.Controller, webhookConfiguration, manifest.Secret(acme.Name, "only-old", ""))
		successor := installGuarded(c)
		oldCensus := old.Census()
		census := successor.Census()

		c.Plugin("check", "old", "-n", acme.Name).Fails("has taken over", "To delete only the old records")
		c.Plugin("drain", "old", "-n", acme.Name, "--yes").Exits(2, "none was deleted")
		refusal := old.Uninstall().Fails("Release acme/acme has taken over").Omits("drain")
		oldCensus.Intact()
		c.Follow(refusal, "kubectl delete secrets").OK()
		c.WantGone(acme.Name, old.Record())
		census.Intact()
	})
}

func TestObjectsThatLostHelmsMarksAreHeldToo(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c, manifest.Secret(acme.Name, "key", ""))
		census := release.Census()
		c.Kubectl("label", "-n", acme.Name, "secret/key", "clusterrole/acme", "app.kubernetes.io/managed-by-").OK()
		c.Kubectl("annotate", "-n", acme.Name, "crd/"+acme.Widgets, "deployment/operator", "meta.helm.sh/release-name-").OK()
		memtest.Settle()
		release.Uninstall().Fails("would be erased and undeletable")
		census.Intact()
	})
}

func TestAReleaseBeyondTheFirst500IsGuardedToo(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		// Each runs as the operator's ServiceAccount, and names a release that sorts before the real one.
		var fillers []string
		for i := range 500 {
			name := fmt.Sprintf("a%d", i)
			filler := strings.NewReplacer("name: operator, namespace", "name: "+name+", namespace", "\nspec:\n", "\nspec:\n  replicas: 0\n").
				Replace(manifest.Workload("StatefulSet", acme.Name))
			fillers = append(fillers, manifest.Annotated(filler, "meta.helm.sh/release-namespace: acme, meta.helm.sh/release-name: "+name))
		}
		c.Apply(fillers...)
		census := release.Census()
		release.Uninstall().Fails("would be erased")
		census.Intact()

		c.Lifeguard.Stop()
		c.As("colleague").Kubectl("delete", release.Record(), "-n", acme.Name, "--dry-run=server").OK()
		release.As("colleague").Uninstall().Fails(`"objects-2.crd-lifeguard.io"`)
		c.WantAlive(acme.Name, "deployment/operator", "configmap/settings")
	})
}

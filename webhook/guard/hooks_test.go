package guard_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

var (
	// cleanUpHook runs code before an uninstall, and inertHook does not.
	cleanUpHook = manifest.PreDelete(manifest.CleanUpPod)
	inertHook   = manifest.PreDelete(manifest.ConfigMap("hook"))
)

// whileHookRuns is an uninstall whose hook does some work.
func whileHookRuns(work func()) memtest.Attempt {
	return memtest.Attempt{Hook: func() error {
		work()
		return nil
	}}
}

func TestAPreDeleteHookMayClearTheOperatorsOwnObjects(t *testing.T) {
	memtest.RunGuarded(t, `bookkeeping: [{crd: widgets.acme.example, names: ["default-*"]}]`, func(c *memtest.Cluster) {
		release := c.Install([]string{keptCRD, acme.Controller, cleanUpHook},
			acme.Widget("default-cleared", acme.Finalized), acme.Widget("default-left", acme.Finalized), acme.Widget("volume", acme.Finalized))
		census := release.Census()
		release.Uninstall().Fails("1 Widget object would be undeletable: acme/volume")
		c.WantGone(acme.Name, "pod/clean-up")

		c.Finalize(acme.Name, acme.Widgets+"/volume")
		release.Attempt(memtest.Attempt{NoHooks: true}).Fails("default-left")
		census.Intact()

		// The hook clears only one. The uninstall that was allowed must still not stop halfway.
		c.Plugin("check", acme.Name, "-n", acme.Name).OK()
		release.Attempt(whileHookRuns(func() { c.Finalize(acme.Name, acme.Widgets+"/default-cleared") })).
			OK("These are left after them", "1 Widget object would be undeletable: acme/default-left")
		census.Gone()
	})
}

func TestTheOperatorStaysUntilWhatItsHookDeletedIsGone(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{shippedCRD, acme.Controller, acme.Widget("own", acme.Finalized), cleanUpHook})
		census := release.Census()
		release.Attempt(whileHookRuns(func() {
			c.Kubectl("delete", acme.Widgets, "own", "-n", acme.Name).OK()
			time.AfterFunc(3*time.Second, func() {
				c.Get(acme.Name, "deployment/operator")
				c.Finalize(acme.Name, acme.Widgets+"/own")
			})
		})).OK().Omits("are left")
		census.Gone()
	})
}

func TestAFaultAfterTheHookDoesNotRefuseHalfway(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{keptCRD, acme.Controller, webhookConfiguration, cleanUpHook})
		census := release.Census()
		release.Attempt(whileHookRuns(func() {
			for _, resource := range []string{"/widgets", "/deployments"} {
				c.Lifeguard.Inject(memtest.On(http.MethodGet, resource, memtest.Status(http.StatusInternalServerError)))
			}
		})).OK()
		census.Gone()
	})
}

func TestAReleaseStuckInUninstallingIsJudgedAgain(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{keptCRD, acme.Controller, cleanUpHook})
		release.Attempt(memtest.Attempt{Hook: func() error { return errors.New("the hook failed") }}).Fails("the hook failed")
		c.Apply(finalizedWidget)
		release.Attempt(memtest.Attempt{NoHooks: true}).Fails("would be undeletable")
		// Annotating the record must not pass for an attempt, which would be refused.
		release.Override("no")

		c.Kubectl("delete", "deployment/operator", "-n", acme.Name, "--now").OK()
		memtest.Settle()
		release.Attempt(memtest.Attempt{NoHooks: true}).OK()
	})
}

func TestNoHookIsCreatedInARefusedUninstall(t *testing.T) {
	const role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\n"
	for name, tc := range map[string]struct{ hook, resource string }{
		"namespaced":                {inertHook, "configmaps"},
		"cluster-scoped":            {manifest.PreDelete(role + "metadata: {name: hook}\n"), "clusterroles"},
		"namespaced, generated":     {manifest.PreDelete("apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: hook-}\n"), "configmaps"},
		"cluster-scoped, generated": {manifest.PreDelete(role + "metadata: {generateName: hook-}\n"), "clusterroles"},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				release := installGuarded(c, tc.hook)
				census := release.Census()
				before := len(c.List(tc.resource))
				release.Uninstall().Fails("would be erased")
				census.Intact()
				memtest.WantEqual(c, before, len(c.List(tc.resource)))

				c.DeleteWidget(acme.Name, "w")
				hasRun := false
				release.Attempt(whileHookRuns(func() { hasRun = true })).OK()
				memtest.WantEqual(c, true, hasRun)
			})
		})
	}
}

func TestAHoldSparesAnotherReleasesHookOfTheSameName(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(manifest.Namespace("free"))
		free := c.Release("free", "free").Install(inertHook, manifest.WidgetCRD("free.example"))
		installGuarded(c, inertHook).Uninstall().Fails("would be erased")
		free.Uninstall().OK()
		c.WantAlive("free", "configmap/hook")
	})
}

func TestTheRefusalNamesAHookThatHelmDeletedBeforeItAsked(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		hook := manifest.WithMetadata(manifest.ConfigMap("shared"), `namespace: acme, annotations: {helm.sh/hook: "pre-install,pre-delete"}`)
		release := installGuarded(c, hook)
		c.Apply(hook)
		release.Uninstall().Fails("Helm deleted the hook ConfigMap/shared", "without its annotation helm.sh/hook", "helm get hooks acme -n acme")
		c.WantGone(acme.Name, "configmap/shared")
		// The hold must not stand in the way of that advice.
		c.Apply(manifest.WithMetadata(manifest.ConfigMap("shared"), "namespace: acme"))
	})
}

func TestTheRefusalNamesAdmissionPoliciesThatNothingCanProtect(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c, `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: acme}
spec: {policyName: none, validationActions: [Audit]}
`)
		release.Uninstall().Fails("ValidatingAdmissionPolicyBinding/acme", "helm rollback acme 1 -n acme")
		c.WantGone("", "validatingadmissionpolicybinding/acme")
		release.Rollback(1).OK()
		c.WantAlive("", "validatingadmissionpolicybinding/acme")
	})
}

func TestAFailedInstallIsCleanedUpUnlessThatErases(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(acme.CRD, finalizedWidget)
		release := c.Release(acme.Name, acme.Name)
		release.BeginInstall(acme.Controller)
		release.Uninstall().OK()

		release.BeginInstall(acme.CRD, acme.Controller)
		release.Uninstall().Fails("would be erased")
		c.WantAlive(acme.Name, acme.Widgets+"/w")
	})
}

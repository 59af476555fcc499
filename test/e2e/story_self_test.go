//go:build slow

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestStoryLifeguardsChartCanBeAppliedUnderAHold(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	s, release := guardedWidgets(c, "reapplied")
	c.Kubectl("label", "configmap/settings", "-n", s.name, "app.kubernetes.io/managed-by-").OK()
	census := release.Census()
	stalled := stallUninstall(t, release, "/deployments/operator")
	for manifest := range strings.SplitSeq(c.Helm("get", "manifest", "crd-lifeguard", "-n", "crd-lifeguard").OK().Stdout, "\n---\n") {
		if strings.Contains(manifest, "kind: ValidatingAdmissionPolicy\n") {
			c.Apply(manifest, "--field-manager=helm")
		}
	}
	// The server writes the hold's rules again, and the API server takes a second to notice either.
	time.Sleep(2 * time.Second)
	harness.Eventually(t, "the hold", func() error {
		return harness.Unless(c.Kubectl("delete", "configmap/settings", "-n", s.name, "--dry-run=server").Code == 1, "it is not in force")
	})
	stalled.finish().Fails("would be erased")
	census.Intact()
}

func TestStoryAHoldSurvivesAnUpgradeOfLifeguardAndTheLossOfItsState(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard("")
	s := newSituation(c, "held")
	release := s.install([]string{s.crd(), s.controller(), volume(s.name), emptyWebhookConfiguration(s.name)}, s.widget("w", ""))
	c.AwaitGuarded(s.name, s.name)
	census := release.Census()
	stalled := stallUninstall(t, release, "/"+s.name)

	policy := func() string {
		return c.Kubectl("get", "validatingadmissionpolicy/crd-lifeguard", "-o", "jsonpath={.metadata.generation} {.spec}").OK("persistentvolumes").Stdout
	}
	before := policy()
	for _, helm := range helms {
		lifeguard.Upgrade(helm, "--set", "podAnnotations.by="+string(helm))
	}
	wantEqual(t, before, policy())

	c.Kubectl("delete", "-n", names.Product, "configmap/"+names.Holds, "lease/"+names.Product, "validatingwebhookconfiguration/"+names.Canary).OK()
	harness.Eventually(t, "the holds and the Lease", func() error {
		return c.Kubectl("get", "-n", names.Product, "configmap/"+names.Holds, "lease/"+names.Product).Err()
	})
	stalled.finish().Fails("would be erased")
	census.Intact()

	later, laterRelease := guardedWidgets(c, "later", emptyWebhookConfiguration("later"))
	census = laterRelease.Census()
	laterRelease.Helm("uninstall").Fails("would be erased").Omits("not fully in force")
	census.Intact()
	c.Plugin("status").OK("The guard is in force", "has lost ValidatingWebhookConfiguration crd-lifeguard-canary")
	later.finalize("w")
	c.Kubectl("delete", "widgets."+later.group, "w", "-n", later.name).OK()
	laterRelease.Helm("uninstall").OK()
}

func TestStoryDeletionsThatControllersRetry(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard("")
	s := newSituation(c, "flux")
	helmRelease := "helmrelease.helm.toolkit.fluxcd.io/" + s.name
	create(c, harness.SchemalessCRD("helm.toolkit.fluxcd.io", "helmreleases", "HelmRelease"))
	create(c, "apiVersion: helm.toolkit.fluxcd.io/v1\nkind: HelmRelease\nmetadata: {name: flux, namespace: flux, finalizers: [finalizers.fluxcd.io]}\n")
	const byFlux = "labels: {helm.toolkit.fluxcd.io/name: flux, helm.toolkit.fluxcd.io/namespace: flux}"
	release := s.install([]string{withMetadata(s.crd(), byFlux), withMetadata(s.controller(), byFlux), emptyWebhookConfiguration(s.name)}, s.widget("w", ""))
	c.AwaitGuarded(s.name, s.name)
	census := release.Census()
	c.Kubectl("delete", helmRelease, "-n", s.name, "--wait=false").OK()
	release.Helm("uninstall").Fails("would be erased")

	// The owner of this CRD went unjudged, as in an outage.
	const gone = "ownerReferences: [{apiVersion: v1, kind: Namespace, name: gone, uid: 11111111-2222-3333-4444-555555555555}]"
	collected := newSituation(c, "collected")
	create(c, collected.crd())
	create(c, collected.widget("w", ""))
	create(c, withMetadata(collected.crd(), gone))
	c.AwaitEvent("widgets."+collected.group, "Refused", "generic-garbage-collector")

	const erasure = "The garbage collector keeps trying to delete CRD widgets.collected.example"
	const uninstall = "Flux keeps trying to uninstall HelmRelease flux/flux"
	c.Plugin("status").OK(erasure, "kubectl lifeguard backup crd/widgets.collected.example", uninstall)
	for _, pending := range []string{erasure, uninstall} {
		wantFinding(t, c, "DeletionPending", pending).follow("Save the objects").OK("Saved 1 CRD and 1 object")
	}

	t.Log("Flux retries during an outage")
	lifeguard.Stop()
	release.Helm("uninstall").Fails()
	census.Intact()
	lifeguard.Restart()
	c.Kubectl("patch", helmRelease, "-n", s.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()

	t.Log("The hook names what it lets through")
	uninstalled := make(chan harness.Result, 1)
	go func() { uninstalled <- c.Helm("uninstall", names.Product, "-n", names.Product) }()
	lifeguard.RunHook().OK(erasure).Omits(uninstall)
	(<-uninstalled).OK()
	c.AwaitNoTrace()
}

func TestStoryRetiringHandsEverythingBack(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	s := filledGadgets(c)
	s.orphan()
	original := s.live().Spec
	s.awaitRescued()
	lifeguard.Retire()
	c.AwaitEvent(s.name, "AdoptionDeclined", "")
	wantNothingOfLifeguards(c, s.name)
	wantEqual(t, original, s.live().Spec)
	c.Kubectl("get", "validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings").OK("No resources")
}

func TestStoryPprofHasAListenerOfItsOwn(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallChart("", nil)
	port := harness.FreePort(t)
	replica := lifeguard.StartReplica(lifeguard.Port, "-pprof-port", strconv.Itoa(port))
	_, err := replica.Get("/debug/pprof/")
	wantRefusal(t, err, "404")
	_, err = (&harness.Replica{HealthPort: port}).Get("/debug/pprof/heap")
	harness.Check(t, err)
}

package e2e

import (
	"strconv"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestTheRenderedChartDoesNotRetireItself(t *testing.T) {
	c := alone(t)
	port := harness.FreePort(t)
	create(c, namespace(names.Product))
	rendered := c.Helm("template", names.Product, harness.Chart(), "-n", names.Product, "--set", "service.port="+strconv.Itoa(port),
		"--set-string", `podLabels.team=platform,podAnnotations.sidecar\.istio\.io/inject=false`).OK().Stdout
	c.WithInput(rendered).Kubectl("apply", "-f", "-").OK()
	c.Kubectl("get", "job/crd-lifeguard-retire", "-n", names.Product, "-o", "jsonpath={.spec.template.metadata}").
		OK(`"team":"platform"`, `"sidecar.istio.io/inject":"false"`, `"app.kubernetes.io/component":"retire"`)
	lifeguard := c.Attach(port, nil)
	lifeguard.StartReplica(port)
	lifeguard.RunHook().OK("not being removed")
	c.Plugin("status").OK("The guard is in force")

	// The replica outlives its Deployment here, and must not bring anything back.
	c.WithInput(rendered).Kubectl("delete", "-f", "-").OK()
	c.AwaitNoTrace()
}

func TestAHoldSurvivesAnUpgradeOfLifeguardAndTheLossOfItsState(t *testing.T) {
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

func TestDeletionsThatControllersRetry(t *testing.T) {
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
	c.Plugin("doctor").Fails(erasure, uninstall)

	t.Log("Flux retries during an outage, after an ordinary hold would have ended")
	time.Sleep(2 * time.Second)
	lifeguard.Stop()
	release.Helm("uninstall").Fails()
	census.Intact()
	lifeguard.Restart()
	c.Kubectl("patch", helmRelease, "-n", s.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
	awaitNoHolds(t, c)

	t.Log("The hook names what it lets through")
	uninstalled := make(chan harness.Result, 1)
	go func() { uninstalled <- c.Helm("uninstall", names.Product, "-n", names.Product) }()
	lifeguard.RunHook().OK(erasure).Omits(uninstall)
	(<-uninstalled).OK()
	c.AwaitNoTrace()
}

//go:build slow

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// These tests take the ways on that TestStoryFollowingDoctorEndsInHealthyOrInADecision passes by.

func TestStoryDoctorsAdviceOnAConversion(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	s := filledGadgets(c)
	stored := s.stored()
	webhook := standin.Serve(t, s.home(), "conversion", http.HandlerFunc(standin.Relabel))
	c.Apply(documents(namespace(s.home()), localService(s.home(), "conversion"), operator(s.home(), writes(s.group, "*"))))

	t.Log("The CRD names the wrong namespace")
	s.pointAt("wrong", webhook.Port, webhook.CABundle)
	wantFinding(t, c, "ServiceMissing", s.name).follow("A Service of that name is in namespace").OK()
	awaitHealthy(c)

	t.Log("The webhook fails while its operator runs, and once it is gone")
	webhook.Close()
	if fixes := wantFinding(t, c, "Unreachable", s.name, "Repair its operator's webhook").Fixes; len(fixes) != 1 || fixes[0].Command != "" {
		t.Errorf("doctor advises %+v", fixes)
	}
	c.Kubectl("delete", "deployment/operator", "-n", s.home()).OK()
	wantFinding(t, c, "Unreachable", s.name, "adopt=true").follow("have lifeguard convert").OK()
	s.awaitRescued()
	wantFinding(t, c, "Adopted", s.name).follow("Once its webhook works again").OK("Handed back 1")
	s.wantNotAdopted()

	t.Log("The Service is gone, and then lifeguard too")
	c.Kubectl("annotate", "crd", s.name, "crd-lifeguard.io/adopt-").OK()
	s.orphan()
	c.Kubectl("delete", "service/conversion", "-n", s.home()).OK()
	s.awaitRescued()
	dir := t.TempDir()
	wantFinding(t, c.In(dir), "ServiceMissing", "is adopted by lifeguard").follow("To save the objects").OK()
	wantSameContent(t, stored, backedUp(t, dir, "backup"))
	lifeguard.Stop()
	wantFinding(t, c, "ServiceMissing", "Lifeguard adopted it but does not answer").follow("Start lifeguard, or").OK("Handed back 1")
	c.Kubectl("delete", "service/crd-lifeguard", "-n", "crd-lifeguard").OK()
	wantFinding(t, c, "ServiceMissing", "hand-back --all").follow("If lifeguard is gone for good").OK()
	wantNothingOfLifeguards(c, s.name)
	wantEqual(t, stored, s.stored())
}

func awaitHealthy(c *harness.Cluster) {
	c.Helper()
	harness.Eventually(c, "doctor to say Healthy", func() error { return c.Plugin("doctor", "--stuck-after=0s").Err() })
}

func TestStoryDoctorsAdviceOnFinalizersAndReleases(t *testing.T) {
	c := alone(t)
	s := newSituation(c, "advised")
	crd := "widgets." + s.group
	create(c, s.crd(), s.controller())
	create(c, s.bystanders())
	bystanders := c.CensusOf(s.bystanders())

	t.Log("A stopped operator, whose webhook stays")
	service := strings.Replace(emptyService(s.name, "admission"), "app: none", "app: operator", 1)
	create(c, s.widget("a", s.ownFinalizer()), s.widget("b", s.ownFinalizer()), service)
	s.remove(crd, "a")
	create(c, webhookConfiguration("Validating", "checks", deadWebhook("checks", s.name, s.group)))
	webhooks := s.get("{.webhooks}", "validatingwebhookconfiguration/checks")
	c.Kubectl("scale", "deployment/operator", "--replicas=0", "-n", s.name).OK()
	stopped := wantFinding(t, c, "NoController", "is only stopped", "advised/a")
	c.Plugin("rescue", "--all", "--yes").Fails("is only stopped")
	refused := stopped.follow("skip its clean-up").Fails("is down but not gone", "failed calling webhook")
	paste(c, "kubectl "+strings.Join(printed(t, refused, "kubectl lifeguard rescue"), " ")).OK("Cleared 1")
	wantEqual(t, webhooks, s.get("{.webhooks}", "validatingwebhookconfiguration/checks"))
	stopped.follow("Start it again").OK()
	wantEqual(t, "1", s.get("{.spec.replicas}", "deployment/operator"))

	t.Log("The operator is gone for good")
	s.remove("deployment/operator")
	wantFinding(t, c, "NoEndpoints", "validatingwebhookconfiguration/checks").follow("delete it unsaved").OK()
	c.AwaitGone("validatingwebhookconfiguration/checks")
	wantFinding(t, c, "NoController", "finalizers on services").follow("take them off the live objects").OK("changed 1 that stay")
	wantEqual(t, "", c.Kubectl("get", "service", s.name, "-o", "jsonpath={.metadata.finalizers}").OK().Stdout)

	t.Log("A kind that cannot be listed")
	broken := gadgets(c)
	broken.namespace = s.name
	broken.store(broken.sample("oldest", "old"), broken.sample("current", "current"))
	broken.orphan()
	broken.awaitBroken("old")
	s.remove(crd, "b")
	wantFinding(t, c, "NoController", "advised/b", "goes unsaved").follow("Or accept that").OK("Could not list "+broken.name, "Cleared 1")

	t.Log("An uninstall that its hook has stopped")
	release := s.install([]string{configMap("settings"), preDelete(withMetadata(configMap("hook"), "namespace: late"))})
	census := release.Census()
	release.Helm("uninstall").Fails()
	create(c, namespace("late"))
	wantFinding(t, c, "ReleaseStuck", s.name).follow("Finish the uninstall").OK()
	census.AwaitGone()
	bystanders.Intact()
}

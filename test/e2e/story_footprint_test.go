//go:build slow

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var guardCalls = regexp.MustCompile(`(?m)^apiserver_admission_webhook_request_total\{.*crd-lifeguard.io.*$`)

func TestStoryLifeguardSeesNoMoreThanItMust(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	p := guardedPolicyController(c)
	// The hold from this refusal stays for the whole test, and binds only that user.
	p.Helm("uninstall", "--kube-as-user=colleague", "--kube-as-group=system:masters").Fails("signed")

	calls := func() []string {
		// Every uninstall's record is looked at, by a webhook that fails open. The probe sees only dry runs.
		all := guardCalls.FindAllString(c.Kubectl("get", "--raw", "/metrics").OK().Stdout, -1)
		return slices.DeleteFunc(all, func(line string) bool {
			return strings.Contains(line, "other-records.") || strings.Contains(line, `"probe.`)
		})
	}
	before := calls()
	if len(before) == 0 {
		t.Fatal("the API server counts no call to lifeguard at all")
	}
	for _, helm := range helms {
		for _, plain := range []harness.Release{
			chart(c.Using(helm), p.Namespace, "neighbour", configMap("neighbour")),
			chart(c.Using(helm), "plain", "plain", configMap("settings"), workload("Deployment", "plain"), preDelete(configMap("hook"))),
		} {
			plain.Helm("install").OK()
			plain.Helm("upgrade").OK()
			plain.Helm("uninstall").OK()
		}
	}
	wantEqual(t, before, calls())
	c.Kubectl("get", "configmap/crd-lifeguard-holds", "-n", "crd-lifeguard", "-o", "yaml").OK().Omits("neighbour", "plain")

	wantQuietAuditLog(t, c)

	p.RemoveOperator()
	c.AwaitAdopted(p.CRD, true)
	c.Kubectl("get", p.CRD, "-o", "yaml").OK("text-from-the-policy")
	if log := lifeguard.Log(); !strings.Contains(log, `"outcome":"refused"`) || strings.Contains(log, "text-from-the") || strings.Contains(log, "H4sI") {
		t.Errorf("the log lacks the verdict, or holds content:\n%s", log)
	}
	metrics, err := lifeguard.Get("/metrics")
	harness.Check(t, err)
	for _, want := range []string{
		`crd_lifeguard_verdicts_total{action="uninstall",outcome="refused"} 1`, `crd_lifeguard_crds{state="Adopted"} 1`,
		`crd_lifeguard_conversion_reviews_total{outcome="converted"}`, "crd_lifeguard_guarded_releases 1",
		"crd_lifeguard_certificate_expiry_timestamp_seconds 1.", `crd_lifeguard_admission_duration_seconds_count{webhook="records"} 1`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

// wantQuietAuditLog requires that lifeguard, at rest, only renews its Lease and looks after its own objects, and that it never touched
// a Secret of others.
func wantQuietAuditLog(t *testing.T, c *harness.Cluster) {
	t.Helper()
	time.Sleep(2 * time.Second)
	busy := len(c.Audit())
	harness.Eventually(t, "a few renewals", func() error { return harness.Unless(len(c.Audit()) >= busy+3, "too few") })
	events := c.Audit()
	ownSecrets := 0
	for i, event := range events {
		if i >= busy && !strings.HasPrefix(event.ObjectRef.Name, "crd-lifeguard") && event.Verb != "watch" {
			t.Errorf("at rest it made the request %+v", event)
		}
		if event.ObjectRef.Resource == "secrets" {
			ownSecrets++
			if event.ObjectRef.Namespace != "crd-lifeguard" {
				t.Errorf("it touched a Secret outside its namespace: %+v", event)
			}
		}
	}
	if ownSecrets == 0 {
		t.Error("the audit log does not even show lifeguard's own Secret")
	}
}

func TestStoryATrialChangesNothingButLifeguardsOwnObjects(t *testing.T) {
	c := alone(t)
	orphan := newPolicyController(c)
	lifeguard := c.InstallLifeguard(safeValues(orphan) + "mode: warn\nfallback: {enabled: false}\n")
	c.Plugin("status").OK("in warn mode")
	for _, right := range [][]string{{"update", "customresourcedefinitions"}, {"patch", orphan.CRD}} {
		c.Kubectl(append([]string{"auth", "can-i", "--as=" + names.User(names.Product)}, right...)...).Fails("no")
	}
	orphan.Install()
	orphan.AddPolicy("signed")
	orphan.RemoveOperator()
	c.Kubectl("delete", "clusterimagepolicies.v1alpha1."+orphan.Group, "signed", "--wait=false").OK()
	c.AwaitEvent(orphan.CRD, "AdoptionDeclined", "fallback.enabled is false")

	s := newSituation(c, "tried")
	release := s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
	c.AwaitGuarded(s.name, s.name)
	c.Plugin("check", s.name, "-n", s.name).Fails("uninstall would go through with a warning")
	release.Helm("uninstall").OK("is in warn mode")
	// The other is the precaution for the orphan's objects.
	lifeguard.AwaitMetric("snapshots 2")
	// Long enough for an adoption and a removal of the finalizer, which each wait a second.
	time.Sleep(3 * time.Second)
	wantHeld(t, orphan, "signed")

	written := sets.New[string]()
	for _, event := range c.Audit() {
		object := event.ObjectRef
		switch {
		case slices.Contains([]string{"get", "list", "watch"}, event.Verb):
		case object.Namespace == names.Product, strings.HasPrefix(object.Resource, "validating") && strings.HasPrefix(object.Name, names.Product):
			written.Insert("its own")
		default:
			written.Insert(object.Resource)
		}
	}
	// An access review is a question, and stores nothing.
	wantEqual(t, []string{"events", "its own", "subjectaccessreviews"}, sets.List(written))
}

func TestStoryNamedGroupsNarrowBothRightsAndGuarding(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard("apiGroups: [inside.example]\n")
	inside := newSituation(c, "inside")
	outside := newSituation(c, "outside")
	unguarded := outside.install([]string{outside.crd(), outside.controller()}, outside.widget("w", ""))
	guarded := inside.install([]string{inside.crd(), inside.controller()}, inside.widget("w", ""))
	c.AwaitGuarded("inside", "inside")
	for _, resource := range []string{"secrets", "widgets.outside.example"} {
		c.Kubectl("auth", "can-i", "list", resource, "-A", "--as=system:serviceaccount:crd-lifeguard:crd-lifeguard").Fails("no")
	}
	guarded.Helm("uninstall").Fails("would be erased")
	unguarded.Helm("uninstall").OK()
}

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// awaitStatus waits until status exits with a code and says a text.
func awaitStatus(c *harness.Cluster, code int, text string) harness.Result {
	c.Helper()
	var status harness.Result
	harness.Eventually(c, "status to say "+text, func() error {
		status = c.Plugin("status")
		return harness.Unless(status.Code == code && status.Says(text), "it exits with %d:\n%s", status.Code, status.Output)
	})
	return status
}

// wantNotInForce requires that every interface says so, and gives the reason.
func wantNotInForce(t *testing.T, s situation, replica *harness.Replica, reason, prospect string) {
	t.Helper()
	awaitStatus(s.c, 1, reason).Fails("The guard is not in force").Omits("uninstall,upgrade")
	s.c.Plugin("check", s.name, "-n", s.name).Fails("uninstall "+prospect, reason).Omits("would be refused")
	wantFinding(t, s.c, "GuardNotInForce", reason)
	if replica != nil {
		replica.AwaitMetric("guard_in_force 0")
		wantEqual(t, "ready", replica.Readiness())
	}
}

func TestStatusAndCheckGiveRowsAndFields(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("rows"))
	var widgets []string
	for i := range 25 {
		widgets = append(widgets, s.widget(fmt.Sprintf("w%02d", i), ""))
	}
	s.install([]string{s.crd(), s.controller()}, widgets...)
	create(c, claim(s.name, "data", s.childOf("w00")))
	c.AwaitGuarded(s.name, s.name)
	named := strings.NewReplacer("NAME", s.name).Replace

	awaitStatus(c, 0, named("widgets.NAME.example 25 NAME/operator release NAME/NAME crd,namespace,uninstall,upgrade")).
		OK("in enforce mode", "The guard is in force.", "CRD OBJECTS OPERATOR INSTALLER GUARDED")
	rows := document[struct{ CRDs []map[string]any }](t, c.Plugin("status", "-o", "json")).CRDs
	row := rows[slices.IndexFunc(rows, func(row map[string]any) bool { return row["name"] == "widgets."+s.group })]
	wantYAML(t, named(`{name: widgets.NAME.example, objects: 25, operators: [{group: apps, kind: Deployment, namespace: NAME, name: operator}],
  installer: {kind: release, namespace: NAME, name: NAME}, guarded: [crd, namespace, uninstall, upgrade]}`), row)

	check := document[struct {
		Releases []struct {
			Allowed   bool
			Resources []struct {
				Count             int
				Dependents, Along []any
			}
		}
	}](t, c.Plugin("check", s.name, "-n", s.name, "-o", "json").Fails(`"outcome": "refused"`)).Releases[0].Resources[0]
	wantEqual(t, []int{25, 25}, []int{check.Count, len(check.Dependents)})
	wantYAML(t, named("{group: NAME.example, kind: Widget, namespace: NAME, name: w24, harms: [erased]}"), check.Dependents[24])
	wantYAML(t, named("[{kind: PersistentVolumeClaim, namespace: NAME, name: data}]"), check.Along)

	c.Plugin("status", "--as", newTenant(c)).Exits(2, "Whether the guard is in force could not be observed", "403").Omits("✓")
	c.Plugin("status", "--lifeguard-namespace=elsewhere").Exits(2, "lifeguard is in namespace crd-lifeguard")
}

func TestAGuardThatIsOffSaysSoEverywhere(t *testing.T) {
	c := alone(t)
	s := newSituation(c, "idle")
	release := s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
	c.Plugin("status").Fails("not installed", "widgets.idle.example 1 idle/operator release idle/idle none")
	c.Plugin("check", s.name, "-n", s.name).Fails("uninstall would go through, and do harm", "not installed")

	lifeguard := c.InstallLifeguard("")
	c.Plugin("status").OK("The guard is in force")
	c.Plugin("doctor").OK("Healthy")
	for _, line := range []string{
		"guard_in_force 1", `verdicts_total{action="uninstall",outcome="overridden"} 0`, `conversion_reviews_total{outcome="failed"} 0`,
		`crds{state="Adopted"} 0`, "stuck_crds 0", "missing_objects 0", "snapshot_bytes 0",
	} {
		lifeguard.AwaitMetric(line)
	}

	t.Log("No replica answers")
	lifeguard.Stop()
	wantNotInForce(t, s, nil, "cannot reach lifeguard's pods", "would fail")
	lifeguard.Restart()

	t.Log("A restore gives the registration the owner of another cluster")
	c.Kubectl("patch", "validatingwebhookconfiguration/crd-lifeguard", "--type=json", "-p",
		`[{"op":"replace","path":"/metadata/ownerReferences/0/uid","value":"11111111-2222-3333-4444-555555555555"}]`).OK()
	wantNotInForce(t, s, lifeguard.Replica, "switched off", "would go through, and do harm")
	lifeguard.Upgrade(harness.Helm4)
	lifeguard.AwaitMetric("guard_in_force 1")
	census := release.Census()
	release.Helm("uninstall").Fails("would be erased")
	census.Intact()

	t.Log("The off switch")
	c.Kubectl(offSwitch...).OK()
	wantNotInForce(t, s, lifeguard.Replica, "switched off", "would go through, and do harm")
	c.AwaitEvent("crd-lifeguard", "NotInForce", "switched off")
	release.Helm("uninstall").OK()
}

func TestATrialChangesNothingButLifeguardsOwnObjects(t *testing.T) {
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
	lifeguard.AwaitMetric("snapshots 1")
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

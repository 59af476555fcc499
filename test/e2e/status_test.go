package e2e

import (
	"testing"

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

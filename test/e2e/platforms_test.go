//go:build slow

package e2e

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestPlatformThatCannotReachThePods(t *testing.T) {
	c := alone(t)
	s := newSituation(c, "unreached")
	release := s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
	orphan := gadgets(c)
	orphan.store(orphan.sample("oldest", "old"))
	orphan.orphan()
	lifeguard := c.InstallChart(quickValues, nil)
	// Neither listens where the Service leads.
	first := lifeguard.Launch(harness.FreePort(t))
	first.AwaitReadiness("on trial")
	second := lifeguard.Launch(harness.FreePort(t))
	c.AwaitEvent(names.Product, "NotInForce", "connection refused")
	c.Plugin("status").Fails("cannot reach lifeguard's pods", "hostNetwork").Omits("requests that it would judge fail")

	// An install that waits sees both ready only if their trials overlap.
	var seen []string
	harness.Eventually(t, "the second replica's turn", func() error {
		now := first.Readiness() + ", " + second.Readiness()
		if !strings.HasSuffix(now, ", ") && !slices.Contains(seen, now) {
			seen = append(seen, now)
		}
		return harness.Unless(strings.HasSuffix(now, "on trial"), "they are %s", now)
	})
	wantEqual(t, []string{"waiting, waiting", "waiting, on trial"}, slices.DeleteFunc(seen, func(now string) bool { return now == "on trial, waiting" }))

	// Nothing fails closed.
	c.Kubectl("delete", "--dry-run=server", "crd/widgets."+s.group, "namespace/"+s.name).OK()
	c.Kubectl("get", "validatingwebhookconfiguration/"+names.Fence, "-o", "yaml").OK().Omits(orphan.group)

	lifeguard.StartReplica(lifeguard.Port)
	first.AwaitReadiness("ready")
	census := release.Census()
	release.Helm("uninstall").Fails("would be erased")
	census.Intact()
	orphan.awaitRescued()
}

func TestPlatformWithTwoAPIServers(t *testing.T) {
	c := alone(t)
	// Lifeguard talks to the first alone, so its canary says nothing of the second.
	c.InstallLifeguard("")
	second, alternating := c.AddAPIServer()
	for _, via := range []*harness.Cluster{second, alternating} {
		for _, helm := range helms {
			p := guardedPolicyController(c, "--set", "hook=true")
			p.Cluster = via.Using(helm)
			census := p.Census()
			for _, flags := range [][]string{nil, {"--no-hooks"}, {"--no-hooks"}} {
				p.Helm("uninstall", flags...).Fails("signed").Omits("not fully in force")
				census.Intact()
			}
			c.Kubectl("delete", p.CRD, "signed").OK()
			p.Helm("uninstall").OK()
			census.AwaitGone()
		}

		o := newOperator(c, "bundle")
		applyOperator(o, o.Bundle())
		census := c.CensusOf(o.Bundle().Without("empty crd").String())
		via.WithInput(o.Bundle().String()).Kubectl("delete", "--wait=false", "-f", "-").Fails("default/w")
		census.Intact()
	}
}

// reportedWithin is how long the loss of an object may go unnoticed.
const reportedWithin = 30 * time.Second

func TestPlatformThatLosesAnyObjectOfLifeguards(t *testing.T) {
	t.Parallel()
	const values = `{serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, networkPolicy: {enabled: true, apiServers: [{podSelector: {}}]}}`
	// Each loss waits for the server to notice, so several clusters share the work.
	const clusters = 5
	for share := range clusters {
		t.Run(strconv.Itoa(share), func(t *testing.T) {
			c := alone(t)
			create(c, monitoringCRDs()...)
			c.AwaitEstablished()
			lifeguard := c.InstallLifeguard(values)
			manifest := c.Helm("get", "manifest", names.Product, "-n", names.Product).OK().Stdout
			all := strings.Fields(c.WithInput(manifest).Kubectl("get", "-f", "-", "-o", "name").OK().Stdout)
			// What the server makes is all else that bears its name.
			all = append(all, strings.Fields(c.Kubectl("get", "leases,secrets,configmaps", "-n", names.Product, "-o", "name").OK().Stdout)...)
			all = slices.DeleteFunc(sets.List(sets.New(all...)), func(name string) bool { return !strings.Contains(name, "/"+names.Product) })
			wantEqual(t, 22, len(all))
			for i := share; i < len(all); i += clusters {
				loseAndRepair(t, c, lifeguard, all[i])
			}
			if share == 0 {
				loseSnapshot(c, lifeguard)
			}
		})
	}
}

// loseAndRepair deletes an object, which must come back or be reported by both status and a gauge.
func loseAndRepair(t *testing.T, c *harness.Cluster, lifeguard *harness.Lifeguard, object string) {
	t.Helper()
	title := c.Kubectl("get", object, "-n", names.Product, "-o", "jsonpath={.kind} {.metadata.namespace}/{.metadata.name}").OK().Stdout
	title = strings.Replace(title, " /", " ", 1)
	c.Kubectl("delete", object, "-n", names.Product).OK()
	lost := time.Now()
	var outcome string
	harness.Eventually(t, "the loss of "+title, func() error {
		if c.Kubectl("get", object, "-n", names.Product).Code == 0 {
			outcome = "healed"
			return c.Plugin("status").Err()
		}
		outcome = "reported"
		if lifeguard.HasMetric("guard_in_force 1") && lifeguard.HasMetric("missing_objects 0") {
			time.Sleep(time.Second)
			return errors.New("no gauge shows it")
		}
		status := c.Plugin("status")
		return harness.Unless(status.Says(title), "%s", status.Output)
	})
	t.Logf("%s: %s after %.0f s", title, outcome, time.Since(lost).Seconds())
	if time.Since(lost) > reportedWithin {
		t.Errorf("the loss of %s was not %s within %s", title, outcome, reportedWithin)
	}
	if outcome == "reported" {
		lifeguard.Upgrade(harness.Helm4)
		lifeguard.Restart()
	}
	awaitStatus(c, 0, "The guard is in force").Omits("has lost")
	lifeguard.AwaitMetric("guard_in_force 1")
}

func loseSnapshot(c *harness.Cluster, lifeguard *harness.Lifeguard) {
	c.Helper()
	_, release := guardedWidgets(c, "saved")
	release.Override("erase")
	release.Helm("uninstall").OK("kubectl lifeguard restore")
	lifeguard.AwaitMetric("snapshots 1")
	c.Kubectl("delete", "secrets", "-n", names.Product, "-l", names.Snapshot).OK()
	c.AwaitEvent(names.Product, "SnapshotDeleted", "Snapshot snapshot-")
	lifeguard.AwaitMetric("snapshot_bytes 0")
}

package cli_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestPruneReportsDeletesOnlyWhatAScanRebuilds(t *testing.T) {
	for _, api := range []struct{ group, plural, kind string }{{"wgpolicyk8s.io", "policyreports", "PolicyReport"}, {"openreports.io", "reports", "Report"}} {
		t.Run(api.group, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				result := func(policy, process string, age time.Duration) string {
					return fmt.Sprintf("{policy: %s, rule: check, source: kyverno, properties: {process: %s}, timestamp: {seconds: %d}}",
						policy, process, time.Now().Add(-age).Unix())
				}
				report := func(name, manager string, results ...string) string {
					return fmt.Sprintf("apiVersion: %s/v1\nkind: %s\nmetadata: {name: %s, labels: {app.kubernetes.io/managed-by: %s}}\nresults: [%s]\n",
						api.group, api.kind, name, manager, strings.Join(results, ", "))
				}
				old := result("narrowed", "background scan", 72*time.Hour)
				current := result("still-matches", "background scan", 0)
				c.Apply(harness.SchemalessCRD(api.group, api.plural, api.kind),
					report("stale", "kyverno", old, current),
					report("foreign", "other", old, current),
					report("all-old", "kyverno", old),
					report("current", "kyverno", current),
					report("admission", "kyverno", old, current, result("on-write", "admission review", 0)))

				c.Plugin("prune-reports", "--older-than=24h", "--yes").OK("Deleted 1", "default/stale", "only admission would bring back")
				memtest.WantNames(c, backedUp(c, "reports"), "stale")
				memtest.WantNames(c, c.List(api.plural), "default/admission", "default/all-old", "default/current", "default/foreign")
			})
		})
	}
}

package pipeline_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// judgeUninstall judges the uninstall of the installed release acme/acme.
func judgeUninstall(c *memtest.Cluster, judge *pipeline.Judge) *verdict.Verdict {
	c.Helper()
	reader := cluster.Reader{Clients: c.Clients}
	records, err := reader.LatestRecords(c.Context(), acme.Name, acme.Name)
	harness.Check(c, err)
	attempt := helm.Uninstall{Before: records[0]}
	attempt.Record, err = reader.Record(c.Context(), attempt.Before)
	harness.Check(c, err)
	attempt.Contents, err = attempt.Record.Contents()
	harness.Check(c, err)
	return judge.Uninstall(c.Context(), attempt)
}

func TestAnOverrideAcceptsOnlyItsOwnHarm(t *testing.T) {
	const claim = "And with them 1 PersistentVolumeClaim (default/data)."
	for name, tc := range map[string]struct {
		override string
		hasClaim bool
		want     outcome
	}{
		"none":                      {"", false, refused(both)},
		"an unknown value":          {"yes", false, refused(both)},
		"true keeps the CRD":        {"true", false, allowed()},
		"true, and a claim":         {"true", true, allowed()},
		"erase":                     {"erase", false, allowed()},
		"erase, and a claim":        {"erase", true, refused(both, claim)},
		"erase-unsaved, with claim": {"erase-unsaved", true, allowed()},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Install([]string{acme.CRD, acme.Controller}, acme.Dependent).Override(tc.override)
				if tc.hasClaim {
					c.Apply(manifest.Claim("default", "data", c.ChildOf("default", acme.Widgets+"/w")))
				}
				memtest.WantEqual(c, tc.want, outcomeOf(judgeUninstall(c, newJudge(c))))
			})
		})
	}
}

func TestTheOnlyDependentIsOnTheLastPage(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD}, acme.Widget("zz-last", ""))
		derived := c.Derived()
		var reports []string
		for i := range 5000 {
			reports = append(reports, acme.Widget(fmt.Sprintf("report-%d", i), derived))
		}
		c.API.Load(reports...)
		memtest.WantEqual(c, refused("1 Widget object would be erased: acme/zz-last"), outcomeOf(judgeUninstall(c, newJudge(c))))
	})
}

func TestAFailedReadIsNeverNothingThere(t *testing.T) {
	for _, resource := range []string{"customresourcedefinitions", "deployments", "statefulsets", "clusterroles", "clusterrolebindings", "rolebindings", "widgets"} {
		t.Run(resource, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Install([]string{acme.CRD, acme.Controller})
				memtest.WantEqual(c, allowed(), outcomeOf(judgeUninstall(c, newJudge(c))))

				c.Inject(memtest.On(http.MethodGet, "/"+resource, memtest.Status(http.StatusForbidden)))
				got := outcomeOf(judgeUninstall(c, newJudge(c)))
				if !got.Refused || len(got.Remaining) != 1 || !strings.Contains(got.Remaining[0], "HTTP 403") {
					c.Errorf("got %+v, want a refusal that names HTTP 403", got)
				}
			})
		})
	}
}

package pipeline_test

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func TestAnUpgradeIsJudgedByWhatRemains(t *testing.T) {
	for name, tc := range map[string]struct {
		next standin.Bundle
		want outcome
	}{
		"nothing changes":                      {acme.Chart, allowed()},
		"the Deployment is renamed":            {acme.Chart.Replace("controller-a", "controller-b"), allowed()},
		"the account and rights are renamed":   {acme.Chart.Replace("manager-account", "other").Replace("-rights", "-grants"), allowed()},
		"a CRD without objects is dropped":     {acme.Chart.Without("empty crd"), allowed()},
		"the Deployment is dropped":            {acme.Chart.Without("deployment"), refused(undeletable)},
		"the binding of its rights is dropped": {acme.Chart.Without("cluster binding"), refused(undeletable)},
		"its role loses the widgets":           {acme.Chart.Replace("widgets, widgets/status, ", ""), refused(undeletable)},
		"the CRD is dropped":                   {acme.Chart.Without("crd"), refused(erased)},
		"both are dropped":                     {acme.Chart.Without("crd", "deployment"), refused(both)},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Install([]string{acme.Chart.String()}, acme.Dependent)
				record, contents := recordOf(c, tc.next.String())
				upgrade, err := record.Upgrade(contents)
				harness.Check(c, err)
				memtest.WantEqual(c, tc.want, outcomeOf(newJudge(c).Upgrade(c.Context(), upgrade)))
			})
		})
	}
}

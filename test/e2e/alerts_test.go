//go:build slow

package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestPlatformWithPrometheus(t *testing.T) {
	c := alone(t)
	promtool := func(input string, args ...string) harness.Result {
		return harness.Run(t, c.WithInput(input).Command(harness.Promtool(t), args...))
	}
	rendered := c.Helm("template", harness.Chart(), "--set", "prometheusRule.enabled=true", "--show-only", "templates/monitoring.yaml").OK().Stdout
	var rule struct{ Spec json.RawMessage }
	harness.Check(t, yaml.Unmarshal([]byte(rendered), &rule))
	promtool("", "check", "rules", "--lint-fatal", c.Write("rules.yaml", string(rule.Spec))).OK()

	cases, err := os.ReadFile(harness.Path("test", "fixtures", "alerts.yaml"))
	harness.Check(t, err)
	promtool("", "test", "rules", c.Write("alerts.yaml", string(cases))).OK("SUCCESS")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rendered, -1) {
		if !strings.Contains(string(cases), `alertname="`+alert[1]+`"`) {
			t.Errorf("no case fires %s", alert[1])
		}
	}

	// The cases make their series up, so the real server must have them, before anything has happened.
	lifeguard := c.InstallLifeguard("")
	lifeguard.AwaitMetric(`crds{state="Adopted"} 0`)
	metrics, err := lifeguard.Get("/metrics")
	harness.Check(t, err)
	promtool(metrics, "check", "metrics").OK()
	for _, series := range regexp.MustCompile(`series: '(crd_lifeguard_.*)'`).FindAllStringSubmatch(string(cases), -1) {
		if name := regexp.MustCompile(`\{?,?pod="\w+"\}$`).ReplaceAllString(series[1], ""); !strings.Contains(metrics, "\n"+name) {
			t.Errorf("the server has no %s", name)
		}
	}

	s := newSituation(c, "stuck")
	create(c, s.crd())
	create(c, s.widget("w", finalized))
	c.Kubectl("annotate", "crd/widgets."+s.group, names.AllowDelete+"=erase").OK()
	c.Kubectl("delete", "crd/widgets."+s.group, "--wait=false").OK()
	lifeguard.AwaitMetric(`verdicts_total{action="delete-crd",outcome="overridden"} 1`)
	wantEqual(t, true, lifeguard.HasMetric("stuck_crds 0"))
	lifeguard.AwaitMetric("stuck_crds 1")
}

package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestCheckSaysWhatIsWrongWithATarget(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Install([]string{acme.Chart.String()})
		for target, says := range map[string]string{
			"crd/missing.example":     "there is no CRD missing.example",
			"deployment/controller-a": "try -n acme",
			"acme":                    "there is no release acme in namespace default; try -n acme",
			"nonsense/x":              `looking up the kind "nonsense"`,
		} {
			c.Plugin("check", target).Exits(2, says)
		}
		c.Plugin("check", "namespace/default").OK("allowed")
		c.WithInput(acme.Bundle.Only("config").String()).Plugin("check", "-f", "-").OK("removes no operator")
	})
}

// wantYAML requires that a part of a document is what some YAML says.
func wantYAML(c *memtest.Cluster, want string, got any) {
	c.Helper()
	var parsed any
	harness.Check(c, yaml.Unmarshal([]byte(want), &parsed))
	memtest.WantEqual(c, parsed, got)
}

// document reads the JSON that a command printed.
func document[T any](c *memtest.Cluster, result harness.Result) (parsed T) {
	c.Helper()
	harness.Check(c, json.Unmarshal([]byte(result.Stdout), &parsed))
	return parsed
}

func TestStatusAndCheckGiveRowsAndFields(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		var widgets []string
		for i := range 25 {
			widgets = append(widgets, acme.Widget(fmt.Sprintf("w%02d", i), ""))
		}
		c.Install([]string{acme.CRD, acme.Controller}, widgets...)
		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("w00")))

		c.Plugin("status").OK("in enforce mode", "The guard is in force.", "CRD OBJECTS OPERATOR INSTALLER GUARDED",
			"widgets.acme.example 25 acme/operator release acme/acme crd,namespace,uninstall,upgrade")
		wantYAML(c, `[{name: widgets.acme.example, objects: 25, operators: [{group: apps, kind: Deployment, namespace: acme, name: operator}],
  installer: {kind: release, namespace: acme, name: acme}, guarded: [crd, namespace, uninstall, upgrade]}]`,
			document[struct{ CRDs any }](c, c.Plugin("status", "-o", "json")).CRDs)

		check := document[struct {
			Releases []struct {
				Resources []struct {
					Count             int
					Dependents, Along []any
				}
			}
		}](c, c.Plugin("check", acme.Name, "-n", acme.Name, "-o", "json").Fails(`"outcome": "refused"`)).Releases[0].Resources[0]
		memtest.WantEqual(c, []int{25, 25}, []int{check.Count, len(check.Dependents)})
		wantYAML(c, "{group: acme.example, kind: Widget, namespace: acme, name: w24, harms: [erased]}", check.Dependents[24])
		wantYAML(c, "[{kind: PersistentVolumeClaim, namespace: acme, name: data}]", check.Along)
	})
}

func TestStatusNeverGuessesThatTheGuardIsInForce(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Plugin("status", "--lifeguard-namespace=elsewhere").Exits(2, "lifeguard is in namespace crd-lifeguard")
		c.Inject(memtest.Status(http.StatusForbidden))
		c.Plugin("status").Exits(2, "Whether the guard is in force could not be observed", "403").Omits("✓")
	})
}

func TestCompletionAndHelp(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD})
		c.Plugin("__complete", "rescue", "").OK(acme.Widgets)
		c.Plugin("__complete", "-n", acme.Name, "drain", "").OK(acme.Name)
		for _, command := range []string{"", "status", "doctor", "check", "backup", "drain", "rescue", "hand-back", "restore", "prune-reports"} {
			for line := range strings.Lines(c.Plugin(strings.Fields(command + " --help")...).OK("Examples:").Stdout) {
				if len(line) > 81 {
					c.Errorf("the help of %q has a line of over 80 columns: %s", command, line)
				}
			}
		}
	})
}

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/doctor"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// paste runs a printed command in a shell, as typed, and answers its questions with yes. An editor changes nothing.
func paste(c *harness.Cluster, command string) harness.Result {
	c.Helper()
	return harness.Run(c, c.WithInput("y\ny\n").WithEnv("KUBE_EDITOR=true").Command("sh", "-c", command))
}

// onlyLooks matches the commands that change nothing by themselves.
var onlyLooks = regexp.MustCompile(`^kubectl (get|describe|logs|edit|lifeguard check) `)

var logsCommand = regexp.MustCompile(`^kubectl logs \S+ -n (\S+)`)

const podOfOperator = `apiVersion: v1
kind: ServiceAccount
metadata: {name: logged, namespace: %[1]s}
---
apiVersion: v1
kind: Pod
metadata: {name: logged, namespace: %[1]s, labels: {app: operator}}
spec: {serviceAccountName: logged, containers: [{name: operator, image: none}]}
`

// runLooks runs those of some fixes that only show the user more.
func runLooks(c *harness.Cluster, fixes []doctor.Fix) {
	c.Helper()
	for _, fix := range fixes {
		if !onlyLooks.MatchString(fix.Command) {
			continue
		}
		if logs := logsCommand.FindStringSubmatch(fix.Command); logs != nil {
			// No controller makes pods here, and kubectl logs waits for one.
			pod := fmt.Sprintf(podOfOperator, logs[1])
			create(c, pod)
			paste(c, fix.Command).OK()
			c.WithInput(pod).Kubectl("delete", "-f", "-").OK()
			continue
		}
		switch result := paste(c, fix.Command); {
		case strings.Contains(fix.Command, "lifeguard check"):
			result.Fails("would be")
		case result.Code != 0 && result.Says("(NotFound)"):
			// With --stuck-after=0s, doctor also names a deletion that is about to finish.
			c.Plugin("doctor", "-o", "json", "--stuck-after=0s").Omits(fix.Command)
		default:
			result.OK()
		}
	}
}

// diagnosed is one finding of doctor.
type diagnosed struct {
	c     *harness.Cluster
	Cause string
	State string
	Fixes []doctor.Fix
}

// wantFinding waits until doctor has a finding of one cause that holds all the texts, and runs its commands that only look.
func wantFinding(t *testing.T, c *harness.Cluster, cause string, texts ...string) diagnosed {
	t.Helper()
	found := diagnosed{c: c}
	harness.Eventually(t, "doctor to find "+cause, func() error {
		result := c.Plugin("doctor", "-o", "json", "--stuck-after=0s")
		for _, raw := range document[struct{ Findings []json.RawMessage }](t, result).Findings {
			var whole map[string]any
			harness.Check(t, json.Unmarshal(raw, &whole))
			lacks := func(text string) bool { return !strings.Contains(fmt.Sprint(whole), text) }
			if whole["cause"] == cause && whole["state"] == "present" && !slices.ContainsFunc(texts, lacks) && (result.Code != 0 || whole["latent"] == true) {
				return json.Unmarshal(raw, &found)
			}
		}
		return fmt.Errorf("no finding with %q in:\n%s", texts, c.Plugin("doctor").Output)
	})
	runLooks(c, found.Fixes)
	return found
}

// follow runs the command whose purpose has some words.
func (d diagnosed) follow(purpose string) harness.Result {
	d.c.Helper()
	i := slices.IndexFunc(d.Fixes, func(fix doctor.Fix) bool { return strings.Contains(fix.Purpose, purpose) })
	if i < 0 {
		d.c.Fatalf("no fix is for %q: %+v", purpose, d.Fixes)
	}
	return paste(d.c, d.Fixes[i].Command)
}

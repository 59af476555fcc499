package e2e

import (
	"path/filepath"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// recordedRuns are the commands of Helm, each with the classes of writes whose refusal is recorded.
var recordedRuns = map[string][]recording.Class{
	recording.Uninstall:         {recording.Nothing, recording.RecordUpdates, recording.Deletes},
	recording.UninstallWithHook: {recording.Nothing, recording.RecordUpdates, recording.HookCreations, recording.Deletes},
	recording.Upgrade:           {recording.Nothing, recording.RecordCreations, recording.Deletes},
}

// The simulation replays these recordings. Refusals come from a proxy here, so lifeguard is not installed.
func TestHelmAndKubectlSendWhatIsRecorded(t *testing.T) {
	c := alone(t)
	for _, helm := range []harness.Helm{harness.Helm3, harness.Helm4} {
		for command, classes := range recordedRuns {
			for _, refused := range classes {
				t.Run(string(helm)+" "+recording.Title(command, refused), func(t *testing.T) {
					t.Parallel()
					recordHelm(t, c.For(t).Using(helm), string(helm), command, refused)
				})
			}
		}
	}
	for _, refused := range []recording.Class{recording.Nothing, recording.Deletes} {
		t.Run("kubectl "+recording.Title(recording.DeleteFile, refused), func(t *testing.T) {
			t.Parallel()
			name := unique("recorded")
			file := recording.Operator(name).String()
			c.For(t).Apply(file)
			recorder := recording.NewRecorder(t, "kubectl", recording.DeleteFile, refused, name)
			recordedBy(c.For(t), recorder).WithInput(file).Kubectl("delete", "--wait=false", "-f", "-")
			recorder.Check()
		})
	}
}

func recordHelm(t *testing.T, c *harness.Cluster, tool, command string, refused recording.Class) {
	t.Helper()
	name := unique("recorded")
	writeChart := func(templates standin.Bundle) string {
		c.Write(name+"/templates/all.yaml", templates.With("hook", recording.Hook(name)).String())
		return filepath.Dir(c.Write(name+"/Chart.yaml", "{apiVersion: v2, name: operator, version: 1.0.0}"))
	}
	templates := recording.Operator(name).Without("namespace")
	release := harness.Release{Cluster: c, Namespace: name, Name: name, Chart: writeChart(templates)}
	release.Helm("install", "--disable-openapi-validation").OK()

	recorder := recording.NewRecorder(t, tool, command, refused, name)
	release.Cluster = recordedBy(c, recorder)
	switch command {
	case recording.Uninstall:
		release.Helm("uninstall", "--no-hooks")
	case recording.UninstallWithHook:
		release.Helm("uninstall")
	case recording.Upgrade:
		writeChart(templates.Without(recording.Dropped...))
		release.Helm("upgrade", "--disable-openapi-validation")
	}
	recorder.Check()
}

// recordedBy returns the cluster with commands that pass through a recorder.
func recordedBy(c *harness.Cluster, recorder *recording.Recorder) *harness.Cluster {
	proxy := c.NewProxy()
	proxy.Inject(c, recorder.Fault)
	return c.Via(proxy.Config)
}

//go:build gitops

package gitops

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// The simulation replays these recordings. The operator has no objects, so only the recorder refuses anything.
func TestArgoCDAndFluxSendWhatIsRecorded(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		for _, command := range []string{recording.Prune, recording.Deletion} {
			for _, refused := range []recording.Class{recording.Nothing, recording.Deletes} {
				t.Run(recording.Title(command, refused), func(t *testing.T) { recordRemoval(t, tool, command, refused) })
			}
		}
	})
}

func recordRemoval(t *testing.T, tool tool, command string, refused recording.Class) {
	t.Helper()
	o := newOperator(t)
	bundle := recording.Operator(o.Name)
	s := tool.install(o.Cluster, o.Name, bundle)
	removable := o.Cluster.CensusOf(tool.removable(bundle).String())

	files := map[string]string{argoCD.kind: "argocd", flux.kind: "flux"}
	recorder := recording.NewRecorder(t, files[tool.kind], command, refused, o.Name)
	recorder.OnlyDeletes = true
	controllers.Inject(t, recorder.Fault)
	if command == recording.Prune {
		s.push(nil)
	} else {
		s.kubectl("delete", "--wait=false").OK()
	}
	if refused == recording.Nothing {
		removable.AwaitGone()
	} else {
		harness.Eventually(t, "a retry", func() error { return harness.Unless(recorder.Retrying(), "no delete was sent twice") })
	}
	recorder.Check()
}

//go:build gitops

package gitops

import (
	"strings"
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
	if tool.kind == argoCD.kind {
		awaitSeenByArgoCD(s, len(tool.removable(bundle)))
	}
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

// awaitSeenByArgoCD waits until Argo CD's cache has an Application's objects, CRDs aside. A sync can end before that, and
// Argo CD deletes only what its cache has.
func awaitSeenByArgoCD(s *source, objects int) {
	s.c.Helper()
	harness.Eventually(s.c, "Argo CD to see the objects of "+s.name, func() error {
		kinds := s.kubectl("get", "-o", `jsonpath={.status.resources[?(@.status=="Synced")].kind}`).Stdout
		seen := strings.Fields(strings.ReplaceAll(kinds, "CustomResourceDefinition", ""))
		// Every source has one more ConfigMap.
		return harness.Unless(len(seen) == objects+1, "it has seen %v", seen)
	})
}

package e2e

import (
	"maps"
	"slices"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

// deleteOrphaned leaves the CRD in Terminating, stuck on an object that is stored in an older version.
func (s *subject) deleteOrphaned(oldObject string) {
	s.c.Helper()
	s.c.Kubectl("annotate", "crd", s.name, "crd-lifeguard.io/adopt=false").OK()
	s.orphan()
	s.awaitBroken(oldObject)
	// With its conversion dead, only this override gets it there. It is taken back before the server acts on it.
	s.c.Kubectl("annotate", "crd", s.name, "crd-lifeguard.io/allow-delete=erase-unsaved").OK()
	s.c.Kubectl("delete", "crd", s.name, "--wait=false").OK()
	s.c.Kubectl("annotate", "crd", s.name, "crd-lifeguard.io/adopt-", "crd-lifeguard.io/allow-delete-").OK()
}

func wantSameContent(t *testing.T, stored map[string]map[string]any, saved map[string]*objects.Object) {
	t.Helper()
	for name, object := range stored {
		if saved[name] == nil {
			t.Fatalf("%s is not among the saved %v", name, slices.Collect(maps.Keys(saved)))
		}
		wantEqual(t, content(t, object), content(t, saved[name].Object))
		wantEqual(t, "", saved[name].GetAnnotations()["crd-lifeguard.io/original"])
	}
}

func TestATerminatingCRDIsSavedWholeBeforeItsDeletionGoesOn(t *testing.T) {
	t.Parallel()
	for name, served := range map[string]bool{"in two served versions": true, "in a version that is not served": false} {
		t.Run(name, func(t *testing.T) {
			c, _ := sharedForConversions(t)
			s := gadgets(c)
			s.store(s.plain("oldest", "a"), s.plain("current", "b"), s.plain("oldest", "c"), s.plain("current", "d"))
			s.edit(func(crd *apiextensionsv1.CustomResourceDefinition) { crd.Spec.Versions[0].Served = served })
			stored := s.stored()
			s.deleteOrphaned("a")
			c.AwaitGone("crd", s.name)
			wantSameContent(t, stored, savedByServer(t, c, s.name))
		})
	}
}

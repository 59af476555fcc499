package impact_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestWhichRemovalsOfACRDsOperatorAreGuarded(t *testing.T) {
	provider := newNode(providerKind, "", "provider")
	for name, tc := range map[string]struct {
		world  *world
		exempt string
		want   string
	}{
		"plain manifests":          {newWorld(), "", "1  [crd namespace]"},
		"a release":                {newWorld(marked(sample.Release)), "", "1 release [crd namespace uninstall upgrade]"},
		"in an exempt namespace":   {newWorld(marked(sample.Release)), "system", "1 release [crd]"},
		"an owner":                 {newWorld(ownedBy(provider)), "", "1  [crd namespace owner]"},
		"a Kustomization":          {newWorld(marked(kustomization.Owners...), with(kustomization.Node)), "", "1 Kustomization [crd namespace kustomization prune]"},
		"no operator":              {newWorld(func(w *world) { w.operator.Running = false }), "", "0  [crd]"},
		"outside the guard's view": {newWorld(func(w *world) { w.config.APIGroups = []string{"other.example"} }), "", "1  []"},
	} {
		tc.world.crd.Marks = nil
		coverage := tc.world.lineage().Coverage(sets.New(strings.Fields(tc.exempt)...))(tc.world.crd)
		if got := fmt.Sprint(len(coverage.Operators), " ", coverage.Installer.Kind, " ", coverage.Removals); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWhichCRDsTheGarbageCollectorRetries(t *testing.T) {
	provider := newNode(providerKind, "", "provider")
	going := provider
	going.Deleting = true
	owned := func(w *world) { w.crd.OwnerReferences = referencesTo(provider) }
	for name, tc := range map[string]struct {
		world *world
		want  int
	}{
		"no owner":             {newWorld(), 0},
		"an owner that lives":  {newWorld(owned, with(provider)), 0},
		"one that is gone":     {newWorld(owned), 1},
		"one that is going":    {newWorld(owned, with(going)), 1},
		"one that is not read": {newWorld(owned, func(w *world) { w.unlisted = providerKind }), 0},
		"a CRD that is going":  {newWorld(owned, func(w *world) { w.crd.Terminating = true }), 0},
	} {
		if got := tc.world.lineage().MayBePending(); len(got) != tc.want {
			t.Errorf("%s: got %v, want %d", name, got, tc.want)
		}
	}
}

package impact_test

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestWhoseHomeANamespaceIs(t *testing.T) {
	onlyGizmos := func(w *world) {
		w.rbac.Roles[0].Rules = []rbacv1.PolicyRule{sample.Writes(sample.Group, "gizmos", "gizmos/status")}
	}
	noRights := func(w *world) { w.rbac.Roles[0].Rules = nil }
	elsewhere := func(w *world) {
		w.operator.Namespace = "shop"
		w.rbac.Bindings[0].Subjects[0].Namespace = "shop"
	}
	remembered := func(cluster *impact.Cluster) {
		cluster.Recent = impact.Operated{sample.Operator().Ref(): sets.New(sample.Group)}
	}
	byFlux := func(cluster *impact.Cluster) {
		cluster.CRDs[0].Marks = sample.Marks(kustomization.Owners...)
		cluster.Namespaces[0].Marks = cluster.CRDs[0].Marks
	}
	withGizmos := func(cluster *impact.Cluster) {
		cluster.CRDs = append(cluster.CRDs, sample.CRD(func(crd *model.CRD) { crd.Name, crd.Plural, crd.Kind = "gizmos."+sample.Group, "gizmos", "Gizmo" }))
	}
	for name, tc := range map[string]struct {
		world  *world
		change func(*impact.Cluster)
		want   string
	}{
		"an operator that only reads this kind":     {newWorld(onlyGizmos), withGizmos, "erased"},
		"a workload that has nothing to do with it": {newWorld(noRights), withGizmos, ""},
		"an operator that has just lost its rights": {newWorld(noRights), remembered, "erased"},
		"one that has moved":                        {newWorld(elsewhere), remembered, ""},
		"one of which a tenant runs a copy":         {newWorld(elsewhere, confined), remembered, "erased"},
		"one that Flux has pruned":                  {newWorld(noRights), byFlux, "erased"},
		"a tenant's, of the same Kustomization":     {newWorld(elsewhere), byFlux, ""},
	} {
		cluster := tc.world.lineage().Cluster
		tc.change(&cluster)
		lineage := impact.NewLineage(cluster)
		lineage.Trace()
		change := model.NewChange()
		change.Add(cluster.Namespaces[0])
		tc.world.spread(lineage.Cascade(&change))
		got := harmTo(lineage, &change)
		if guarded := slices.Contains(slices.Concat(lineage.Guarded().OperatorNamespaces, lineage.Guarded().FormerNamespaces), "system"); got != tc.want || guarded != (got != "") {
			t.Errorf("%s: got %q, want %q; it is guarded: %t", name, got, tc.want, guarded)
		}
	}
}

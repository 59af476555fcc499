package impact_test

import (
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func newCaller(name string, service types.NamespacedName, owners ...model.Node) model.Caller {
	kind := schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "Webhook"}
	services := []types.NamespacedName{service}
	return model.Caller{Node: newNode(kind, "", name, owners...), Services: services, FailsClosedOn: services}
}

func TestParts(t *testing.T) {
	w := newWorld(converting, func(w *world) {
		w.operator.ConfigMaps = []string{"settings"}
		w.operator.Secrets = []string{"key"}
		w.rbac.Roles[0].Aggregation = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"part": "yes"}}}}
		w.rbac.Roles = append(w.rbac.Roles, model.Role{NamespacedName: types.NamespacedName{Name: "aggregated"}, Labels: map[string]string{"part": "yes"}})
		w.services = append(w.services, model.Service{NamespacedName: types.NamespacedName{Namespace: "system", Name: "other"}})
	})
	lineage := w.lineage()
	change := model.NewChange()
	crds := lineage.Related(w.crd.Node().ObjectRef, nil)
	callers := []model.Caller{newCaller("ours", sample.Service), newCaller("theirs", w.services[1].NamespacedName)}
	got := titles(lineage.Parts(lineage.Operators(&change, w.crd.Node().ObjectRef, crds), crds, callers))
	want := "Deployment system/operator, namespace system, ServiceAccount system/operator, ConfigMap system/settings, Secret system/key, " +
		"ClusterRoleBinding binding, ClusterRole role, ClusterRole aggregated, Service system/webhook, Webhook ours, CRD widgets.example.com"
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhoseParts(t *testing.T) {
	wildcard := func(w *world) { w.rbac.Roles[0].Rules = []rbacv1.PolicyRule{sample.Writes("*", "*")} }
	crd := sample.CRD().Node().ObjectRef
	for name, tc := range map[string]struct {
		world   *world
		subject model.ObjectRef
		want    int
	}{
		"a CRD's controller":                 {newWorld(), crd, 1},
		"a wildcard from plain manifests":    {newWorld(wildcard), crd, 1},
		"a wildcard that another tool ships": {newWorld(wildcard, marked(sample.Other)), crd, 0},
		"its Namespace":                      {newWorld(), model.NamespaceRef("system"), 1},
		"another":                            {newWorld(), model.NamespaceRef("shop"), 0},
	} {
		change := model.NewChange()
		if got := tc.world.lineage().Operators(&change, tc.subject, []*model.CRD{tc.world.crd}); len(got) != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestLeftovers(t *testing.T) {
	failsOpen := newCaller("fails-open", sample.Service)
	failsOpen.FailsClosedOn = nil
	listed := newCaller("listed", sample.Service)
	role := newNode(schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}, "", "role")
	change := sample.Change(sample.ServiceGoes, sample.NamespaceGoes)
	change.ByName = model.Listed(listed.ObjectRef, role.ObjectRef)
	left := impact.Leftovers(&change, []model.Caller{
		newCaller("made-at-run-time", sample.Service), failsOpen, listed, newCaller("owned", sample.Service, role),
		newCaller("owned-by-another", sample.Service, provider), newCaller("another-service", types.NamespacedName{Name: "other"}),
	})
	if got := titles(left); got != "Webhook made-at-run-time, Webhook owned-by-another" {
		t.Errorf("got %s", got)
	}
}

func TestAClusterWithoutSomeObjects(t *testing.T) {
	w := newWorld(converting, marked(sample.Release), func(w *world) { w.others = []model.Workload{{Name: "sibling", Running: true, Ties: w.operator.Ties}} })
	cluster := w.lineage().Cluster
	change := sample.Change(sample.OperatorGoes)
	if got := cluster.Siblings(&change); len(got) != 1 || got[0].Name != "sibling" {
		t.Errorf("the siblings are %v", got)
	}
	after := cluster.Without(sets.New(w.rbac.Bindings[0].Node().ObjectRef, w.services[0].Node().ObjectRef))
	if len(impact.Affected(&change, cluster)) != 1 || len(impact.Affected(&change, after)) != 0 || len(after.Services) != 0 {
		t.Error("the operator still has its rights or its Service")
	}
}

func TestAnOperatorIsRememberedOnceItsRightsAreGone(t *testing.T) {
	w := newWorld()
	before := w.lineage()
	after := before.Without(sets.New(w.rbac.Bindings[0].Node().ObjectRef))
	change := model.NewChange()
	operators := func() int { return len(after.Operators(&change, w.crd.Node().ObjectRef, []*model.CRD{w.crd})) }
	forgotten := operators()
	after.Recent = before.Operated()
	if forgotten != 0 || operators() != 1 {
		t.Errorf("there are %d operators, and %d with the recent ones", forgotten, operators())
	}
	if got := newWorld(marked(sample.Release)).lineage().Operated(); len(got) > 0 {
		t.Errorf("Helm announces its removals, but these are remembered: %v", got)
	}
}

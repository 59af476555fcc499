package impact_test

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

// survivor adds a workload that controls widgets by a binding in a namespace, or everywhere for "".
func survivor(namespace, boundIn, program string, changes ...func(*model.Workload)) func(*world) {
	return func(w *world) {
		other := model.Workload{Kind: "Deployment", Namespace: namespace, Name: "other", ServiceAccount: "other", Running: true, Program: program}
		for _, change := range changes {
			change(&other)
		}
		w.others = append(w.others, other)
		w.grant(namespace, "other", sample.Controls(), sample.Writes("", "services"))
		w.rbac.Bindings[len(w.rbac.Bindings)-1].Namespace = boundIn
	}
}

func TestWhoseFinalizerItIs(t *testing.T) {
	const twin, stranger = "", "another program"
	stopped := func(w *model.Workload) { w.Running = false }
	operand := func(w *model.Workload) {
		w.OwnerReferences = []metav1.OwnerReference{{APIVersion: sample.Group + "/v1", Kind: "Widget"}}
	}
	for name, tc := range map[string]struct {
		world     *world
		namespace string
		listed    string
		want      string
	}{
		"nobody stays":                      {world: newWorld(), namespace: "shop", want: "undeletable"},
		"a second instance":                 {world: newWorld(survivor("second", "", twin)), namespace: "shop", want: " or other"},
		"one that is scaled to zero":        {world: newWorld(survivor("second", "", twin, stopped)), namespace: "shop", want: "undeletable"},
		"one that is farther away":          {world: newWorld(survivor("second", "", twin)), namespace: "system", want: "undeletable"},
		"one that loses its role too":       {world: newWorld(survivor("second", "", twin)), namespace: "shop", listed: "other", want: "undeletable"},
		"another program":                   {world: newWorld(survivor("second", "", stranger)), namespace: "shop", want: "undeletable or other"},
		"the same, beside the object":       {world: newWorld(survivor("shop", "", stranger)), namespace: "shop", want: " or other"},
		"the same, bound to its namespace":  {world: newWorld(survivor("second", "shop", stranger)), namespace: "shop", want: " or other"},
		"the same, bound to another":        {world: newWorld(survivor("second", "second", stranger)), namespace: "shop", want: "undeletable"},
		"both beside the object":            {world: newWorld(survivor("system", "", stranger)), namespace: "system", want: "undeletable or other"},
		"a workload that a widget has made": {world: newWorld(survivor("shop", "shop", stranger, operand)), namespace: "shop", want: "undeletable"},
	} {
		change := sample.Change(sample.OperatorGoes)
		change.ByName = model.Listed(model.Role{NamespacedName: types.NamespacedName{Name: tc.listed}}.Node().ObjectRef)
		object := sample.Widget("w", sample.Finalized)
		object.Namespace = tc.namespace
		effect := impact.Affected(&change, tc.world.lineage().Cluster)[0].Evaluate(object)
		got := effect.Harm.String()
		if effect.Survivor.Name != "" {
			got += " or " + effect.Survivor.Name
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestABuiltInObjectCountsByTheNameOfItsFinalizer(t *testing.T) {
	services := sample.Writes("", "services")
	rights := func(rules ...rbacv1.PolicyRule) func(*world) {
		return func(w *world) { w.rbac = sample.RBAC("", rules...) }
	}
	named := func(w *world) { w.operator.ImageNames = []string{"acme", "tunnel-operator"} }
	narrowed := func(w *world) { w.config.APIGroups = []string{"other.example"} }
	for name, tc := range map[string]struct {
		world     *world
		finalizer string
		want      bool
	}{
		"in its group's domain":          {newWorld(rights(sample.Controls(), services)), "proxy.example.com/x", true},
		"in another":                     {newWorld(rights(sample.Controls(), services)), "example.org/x", false},
		"it may not write Services":      {newWorld(rights(sample.Controls())), "example.com/x", false},
		"a mere client of that group":    {newWorld(rights(sample.Writes(sample.Group, "widgets"), services)), "example.com/x", false},
		"no group, but its image's name": {newWorld(rights(services), named), "tunnel.vendor.io/x", true},
		"a group, so no other name":      {newWorld(rights(sample.Controls(), services), named), "tunnel.vendor.io/x", false},
		"outside apiGroups":              {newWorld(rights(sample.Controls(), services), narrowed), "example.com/x", false},
		"a second instance stays":        {newWorld(rights(sample.Controls(), services), survivor("second", "", "")), "example.com/x", false},
	} {
		service := model.Service{NamespacedName: types.NamespacedName{Namespace: "shop", Name: "web"}, Ties: model.Ties{Finalizers: []string{tc.finalizer}}}
		tc.world.services = append(tc.world.services, service)
		change := sample.Change(sample.NamespaceGoes)
		change.Add(tc.world.operator.Node())
		var harm model.Harm
		for _, affected := range impact.Affected(&change, tc.world.lineage().Cluster) {
			if affected.CRD.BuiltIn {
				harm |= affected.Evaluate(model.Object{Namespace: "shop", Name: "web", Ties: service.Ties}).Harm
			}
		}
		if harm != 0 != tc.want || harm.Has(model.Erased) {
			t.Errorf("%s: got %q", name, harm)
		}
	}
}

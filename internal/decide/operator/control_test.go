package operator_test

import (
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

// extent names how much of the widgets a scope has.
func extent(scope operator.Scope) string {
	switch {
	case scope.IsEverywhere():
		return "all"
	case scope.Has("shop", "a") && scope.Has("shop", "b"):
		return "namespace " + scope.Namespace()
	case scope.Has("shop", "a"):
		return "one"
	}
	return "none"
}

func named(rule rbacv1.PolicyRule, name string) rbacv1.PolicyRule {
	rule.ResourceNames = []string{name}
	return rule
}

func TestControl(t *testing.T) {
	wildcard := sample.Rights("", sample.Writes("*", "*"))
	reading := sample.Controls()
	reading.Verbs = []string{"get", "list"}
	crdName := []string{sample.CRD().Name}
	for name, tc := range map[string]struct {
		rights         operator.Rights
		shipped        model.State
		corrections    config.Release
		clusterScoped  bool
		sure, possible string
		operates       bool
	}{
		"writes the resource and a status": {rights: sample.Rights("", sample.Controls()), shipped: model.Absent, sure: "all", possible: "all", operates: true},
		"only reads":                       {rights: sample.Rights("", reading), shipped: model.Present, sure: "none", possible: "none"},
		"only writes the status":           {rights: sample.Rights("", sample.Writes(sample.Group, "widgets/status")), sure: "none", possible: "none"},
		"a client that writes no status":   {rights: sample.Rights("", sample.Writes(sample.Group, "widgets")), shipped: model.Absent, sure: "none", possible: "none"},
		"a wildcard, shipped":              {rights: wildcard, shipped: model.Present, sure: "all", possible: "all", operates: true},
		"a wildcard, not shipped":          {rights: wildcard, shipped: model.Absent, sure: "none", possible: "none"},
		"a wildcard, maybe shipped":        {rights: wildcard, sure: "none", possible: "all"},
		"a RoleBinding":                    {rights: sample.Rights("shop", sample.Controls()), sure: "namespace shop", possible: "namespace shop", operates: true},
		"a RoleBinding, cluster-scoped":    {rights: sample.Rights("shop", sample.Controls()), clusterScoped: true, sure: "none", possible: "none"},
		"resourceNames":                    {rights: sample.Rights("", named(sample.Controls(), "a")), sure: "one", possible: "one", operates: true},
		"declared":                         {corrections: config.Release{Controls: crdName}, sure: "all", possible: "all", operates: true},
		"ruled out":                        {rights: sample.Rights("", sample.Controls()), corrections: config.Release{DoesNotControl: crdName}, sure: "none", possible: "none"},
		"writes every CRD":                 {rights: sample.Rights("", sample.Writes(model.CRDKind.Group, "customresourcedefinitions")), sure: "none", possible: "none"},
		"injects a CA into this CRD": {
			rights: sample.Rights("", named(sample.Writes(model.CRDKind.Group, "customresourcedefinitions"), crdName[0])),
			sure:   "none", possible: "none", operates: true,
		},
	} {
		crd := sample.CRD(func(crd *model.CRD) { crd.Namespaced = !tc.clusterScoped })
		control := tc.rights.Candidates([]model.Workload{sample.Operator()}, sample.Config(tc.corrections))[0].Control(crd, tc.shipped)
		if extent(control.Sure) != tc.sure || extent(control.Possible) != tc.possible || control.Operates() != tc.operates {
			t.Errorf("%s: sure of %s, possibly %s, operates: %t", name, extent(control.Sure), extent(control.Possible), control.Operates())
		}
	}
}

func TestWhoseRightsCount(t *testing.T) {
	account := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: "system", Name: "operator"}
	group := func(name string) rbacv1.Subject { return rbacv1.Subject{Kind: rbacv1.GroupKind, Name: name} }
	for name, tc := range map[string]struct {
		role       types.NamespacedName
		subject    rbacv1.Subject
		operates   bool
		namespaces []string
	}{
		"its ServiceAccount":        {types.NamespacedName{Name: "role"}, account, true, []string{"system"}},
		"a Role beside the account": {types.NamespacedName{Namespace: "system", Name: "edit"}, rbacv1.Subject{Kind: account.Kind, Name: "operator"}, true, []string{"system"}},
		"its account as a user":     {types.NamespacedName{Name: "role"}, rbacv1.Subject{Kind: rbacv1.UserKind, Name: "system:serviceaccount:system:operator"}, true, []string{"system"}},
		"its namespace's accounts":  {types.NamespacedName{Name: "role"}, group("system:serviceaccounts:system"), true, []string{"system"}},
		"another namespace's":       {types.NamespacedName{Name: "role"}, group("system:serviceaccounts:shop"), false, []string{"shop"}},
		"everyone":                  {types.NamespacedName{Name: "role"}, group("system:authenticated"), true, []string{""}},
		"a person":                  {types.NamespacedName{Name: "role"}, rbacv1.Subject{Kind: rbacv1.UserKind, Name: "admin"}, false, nil},
		"the ClusterRole for users": {types.NamespacedName{Name: "edit"}, account, false, nil},
	} {
		binding := model.Binding{NamespacedName: tc.role, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: tc.role.Name}, Subjects: []rbacv1.Subject{tc.subject}}
		if tc.role.Namespace != "" {
			binding.RoleRef.Kind = "Role"
		}
		rights := operator.NewRights(model.RBAC{Roles: []model.Role{{NamespacedName: tc.role, Rules: []rbacv1.PolicyRule{sample.Controls()}}}, Bindings: []model.Binding{binding}})
		_, operates := operator.Running(rights.Candidates([]model.Workload{sample.Operator()}, config.Default()), sample.CRD())
		namespaces := rights.Namespaces(sample.CRD(), config.Default())
		if operates != tc.operates || !slices.Equal(namespaces, tc.namespaces) {
			t.Errorf("%s: operates: %t, in %q", name, operates, namespaces)
		}
	}
}

func TestADeclaredOperatorIsLookedForEverywhere(t *testing.T) {
	cfg := sample.Config(config.Release{Controls: []string{sample.CRD().Name}})
	if got := (operator.Rights{}).Namespaces(sample.CRD(), cfg); !slices.Equal(got, []string{""}) {
		t.Errorf("got %q", got)
	}
}

func TestSuspects(t *testing.T) {
	everyone := model.Binding{RoleRef: rbacv1.RoleRef{Name: "all"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts"}}}
	rights := operator.NewRights(model.RBAC{Roles: []model.Role{{NamespacedName: types.NamespacedName{Name: "all"}, Rules: []rbacv1.PolicyRule{sample.Writes("*", "*")}}}, Bindings: []model.Binding{everyone}})
	workloads := []model.Workload{
		{Kind: "Deployment", Namespace: "a", Name: "running", ServiceAccount: "one", Running: true},
		{Kind: "Deployment", Namespace: "a", Name: "scaled-down", ServiceAccount: "two"},
		{Kind: "Deployment", Namespace: "lifeguard", Name: "server", ServiceAccount: names.Product, Running: true},
	}
	pods := []model.Workload{
		{Kind: "Pod", Namespace: "a", Name: "of-running", ServiceAccount: "one", Running: true},
		{Kind: "Pod", Namespace: "a", Name: "lingering", ServiceAccount: "two", Running: true},
		{Kind: "Pod", Namespace: "a", Name: "ended", ServiceAccount: "three"},
	}
	var got []string
	for _, suspect := range operator.Suspects(rights.Candidates(operator.WithPods(workloads, pods), config.Default()), sample.CRD(), "lifeguard") {
		got = append(got, suspect.String())
	}
	if diff := gocmp.Diff([]string{"Deployment a/running", "Pod a/lingering"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhoTakesOver(t *testing.T) {
	candidate := func(name string, rights operator.Rights) operator.Candidate {
		workload := sample.Operator()
		workload.Name = name
		return rights.Candidates([]model.Workload{workload}, config.Default())[0]
	}
	controller := candidate("old", sample.Rights("", sample.Controls()))
	client := sample.Rights("", sample.Writes(sample.Group, "widgets"))
	for name, tc := range map[string]struct {
		heir, from operator.Candidate
		covers     bool
	}{
		"another controller":          {candidate("new", sample.Rights("", sample.Controls())), controller, true},
		"one with wildcards":          {candidate("new", sample.Rights("", sample.Writes("*", "*"))), controller, true},
		"one of a single namespace":   {candidate("new", sample.Rights("shop", sample.Controls())), controller, false},
		"a client":                    {candidate("new", client), controller, false},
		"a client, from a client":     {candidate("new", client), candidate("old", client), true},
		"itself, without its status":  {candidate("old", client), controller, true},
		"one of a single object":      {candidate("new", sample.Rights("", named(sample.Controls(), "a"))), controller, false},
		"that one, from its own like": {candidate("new", sample.Rights("", named(sample.Controls(), "a"))), candidate("old", sample.Rights("", named(sample.Controls(), "a"))), true},
	} {
		lost := tc.from.MayControl([]*model.CRD{sample.CRD()})
		if got := tc.heir.TakesOver(tc.from, sample.CRD(), false).Covers(lost); got != tc.covers {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package impact_test

import (
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func claim(namespace, name string, owners ...types.UID) graph.Object {
	return graph.Object{GroupKind: model.ClaimKind, Namespace: namespace, Name: name, UID: types.UID(name), Owners: owners}
}

func claimOwners(gaps map[string]model.Fact, objects ...graph.Object) *impact.ClaimOwners {
	g := graph.New()
	g.Add(graph.Object{GroupKind: sample.CRD().GroupKind(), UID: "w"})
	for _, object := range objects {
		g.Add(object)
	}
	return impact.NewClaimOwners(g, gaps)
}

var tenantsNamespace = graph.Object{GroupKind: model.NamespaceKind, Name: "tenant", UID: "tenant", Owners: []types.UID{"w"}}

func TestClaimOwners(t *testing.T) {
	gap := model.Fact{State: model.Unobserved, Reason: "forbidden"}
	none := model.NotFound()
	for name, tc := range map[string]struct {
		claims         *impact.ClaimOwners
		object, ofKind model.Fact
	}{
		"another's claim":             {claimOwners(nil, claim("shop", "data", "other")), none, none},
		"it owns one":                 {claimOwners(map[string]model.Fact{"shop": gap}, claim("shop", "data", "w")), model.Found("shop/data"), model.Found("shop/data")},
		"it owns one with another":    {claimOwners(nil, claim("shop", "data", "other", "w")), model.Found("shop/data"), model.Found("shop/data")},
		"it owns a claim's namespace": {claimOwners(nil, tenantsNamespace, claim("tenant", "data")), model.Found("tenant/data"), model.Found("tenant/data")},
		"a gap in its namespace":      {claimOwners(map[string]model.Fact{"shop": gap}), gap, gap},
		"a gap in another namespace":  {claimOwners(map[string]model.Fact{"other": gap}), none, gap},
		"no claim could be listed":    {claimOwners(map[string]model.Fact{"": gap}), gap, gap},
	} {
		if diff := gocmp.Diff([]model.Fact{tc.object, tc.ofKind}, []model.Fact{tc.claims.Of(sample.Widget("w")), tc.claims.OfKind(sample.CRD())}); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestWhatGoesAlong(t *testing.T) {
	claims := claimOwners(nil, graph.Object{UID: "operator", Owners: []types.UID{"w"}}, claim("shop", "owned", "operator"), claim("shop", "beside"), tenantsNamespace)
	workload := sample.Operator()
	workload.OwnerReferences = []metav1.OwnerReference{{UID: "w"}}
	for inNamespace, want := range map[bool]string{false: "operator tenant owned", true: "operator tenant beside owned"} {
		var got []string
		for _, ref := range claims.Along([]*impact.Effect{{Object: sample.Widget("w"), InNamespace: inNamespace}}, []model.Workload{workload, {Name: "other"}}) {
			got = append(got, ref.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with its Namespace: %t: got %q", inNamespace, got)
		}
	}
	if claims.In("other", "shop").State != model.Present || claims.In("other").State != model.Absent {
		t.Error("only shop has claims")
	}
}

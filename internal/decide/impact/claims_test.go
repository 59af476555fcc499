package impact_test

import (
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestClaimOwners(t *testing.T) {
	gap := model.Fact{State: model.Unobserved, Reason: "forbidden"}
	database := metav1.OwnerReference{APIVersion: sample.Group + "/v1", Kind: "Widget", UID: "w"}
	for name, tc := range map[string]struct {
		owner          *metav1.OwnerReference
		gapsIn         []string
		object, ofKind model.Fact
	}{
		"no claims":                  {nil, nil, model.NotFound(), model.NotFound()},
		"it owns one":                {&database, []string{"shop"}, model.Found("shop/data"), model.Found("shop/data")},
		"a gap in its namespace":     {nil, []string{"shop"}, gap, gap},
		"a gap in another namespace": {nil, []string{"other"}, model.NotFound(), gap},
		"no claim could be listed":   {nil, []string{""}, gap, gap},
	} {
		claims := impact.NewClaimOwners()
		claim := types.NamespacedName{Namespace: "shop", Name: "data"}
		if tc.owner != nil && (!claims.Add(*tc.owner, claim) || claims.Add(*tc.owner, claim)) {
			t.Errorf("%s: an owner must be new exactly once", name)
		}
		for _, namespace := range tc.gapsIn {
			claims.AddGap(namespace, gap)
		}
		if diff := gocmp.Diff([]model.Fact{tc.object, tc.ofKind}, []model.Fact{claims.Of(sample.Widget("w")), claims.OfKind(sample.CRD())}); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestDescendantsEndAtACycle(t *testing.T) {
	children := map[types.UID][]types.UID{"root": {"child", "other-root"}, "child": {"grandchild"}, "grandchild": {"child", "root"}, "stranger": {"theirs"}}
	if diff := gocmp.Diff([]types.UID{"child", "grandchild"}, impact.Descendants(sets.New[types.UID]("root", "other-root"), children)); diff != "" {
		t.Error(diff)
	}
}

func TestWhatGoesAlong(t *testing.T) {
	claims := impact.NewClaimOwners()
	claims.AddClaim("owned", types.NamespacedName{Namespace: "shop", Name: "owned"})
	claims.AddClaim("beside", types.NamespacedName{Namespace: "shop", Name: "beside"})
	claims.AddOwned("w", "operator")
	claims.AddOwned("operator", "owned")
	workload := sample.Operator()
	workload.OwnerReferences = []metav1.OwnerReference{{UID: "w"}}
	for inNamespace, want := range map[bool]string{false: "operator owned", true: "operator beside owned"} {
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

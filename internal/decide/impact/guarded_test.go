package impact_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestFindGuarded(t *testing.T) {
	elsewhere := sample.Operator()
	elsewhere.Owner = sample.Other
	running := func(cluster impact.Cluster, workload model.Workload) impact.Cluster {
		cluster.Workloads = []model.Workload{workload}
		return cluster
	}
	ignored := clusterWith(sample.CRD(sample.OfRelease))
	ignored.Config = sample.Config(config.Release{Ignore: true})
	service := []model.Service{{NamespacedName: sample.Service, Owner: sample.Release}}
	for name, tc := range map[string]struct {
		cluster  impact.Cluster
		services []model.Service
		self     model.Owner
		want     string
	}{
		"the Owner of a CRD":           {cluster: clusterWith(sample.CRD(sample.OfRelease)), want: "[system/operator] [system]"},
		"of a conversion Service":      {cluster: clusterWith(sample.CRD(sample.Converting)), services: service, want: "[system/operator] [system]"},
		"of any other Service":         {cluster: clusterWith(sample.CRD()), services: service, want: "[] []"},
		"of a wildcard workload":       {cluster: running(clusterWith(sample.CRD(), sample.Writes("*", "*")), elsewhere), want: "[shop/app] [shop system]"},
		"of a workload without rights": {cluster: running(clusterWith(sample.CRD()), elsewhere), want: "[] []"},
		"an ignored one":               {cluster: ignored, want: "[] []"},
		"lifeguard's own":              {cluster: clusterWith(sample.CRD(sample.OfRelease)), self: sample.Release, want: "[] []"},
	} {
		guarded := impact.FindGuarded(tc.cluster, tc.services, tc.self)
		if got := fmt.Sprint(guarded.Owners, guarded.Namespaces); got != tc.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestMightHarm(t *testing.T) {
	cluster := clusterWith(sample.CRD(sample.Converting), sample.Controls())
	cluster.Workloads = []model.Workload{sample.Operator()}
	service := model.Service{NamespacedName: sample.Service}
	for ref, want := range map[model.ObjectRef]bool{
		{GroupKind: model.CRDKind, Namespace: "any", Name: sample.CRD().Name}: true,
		service.Part().ObjectRef: true,
		sample.Operator().Ref():  true,
		{GroupKind: model.ServiceKind, Namespace: "shop", Name: sample.Service.Name}: false,
	} {
		if got := impact.MightHarm(sets.New(ref), cluster, []model.Service{service}); got != want {
			t.Errorf("%s %s: got %t", ref.Kind, ref.Name, got)
		}
	}
}

func TestTheNamespaceOfAnOperatorWithoutAnOwnerIsGuarded(t *testing.T) {
	plain := sample.Operator()
	plain.Owner = model.Owner{}
	cluster := clusterWith(sample.CRD(), sample.Controls())
	cluster.Workloads = []model.Workload{plain, {Namespace: "tenant", ServiceAccount: "default"}}
	guarded := impact.FindGuarded(cluster, []model.Service{{NamespacedName: types.NamespacedName{Namespace: "shop", Name: "web"}}}, model.Owner{})
	if got := fmt.Sprint(guarded.Owners, guarded.Namespaces, guarded.OperatorNamespaces); got != "[] [] [system]" {
		t.Errorf("got %s", got)
	}
}

package pipeline_test

import (
	"context"
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

// largeCluster has 5,000 workloads. The first 1,000 are releases with a namespace, a Service and rights each, and the first
// 250 of those are operators with two CRDs.
func largeCluster() impact.Cluster {
	cluster := impact.Cluster{Config: config.Default()}
	for i := range 5000 {
		name, namespace := fmt.Sprintf("app-%d", i), fmt.Sprintf("app-%d", i%1000)
		labels := map[string]string{"app": name}
		workload := model.Workload{Kind: "Deployment", Namespace: namespace, Name: name, ServiceAccount: name, Running: true, PodLabels: labels, Program: name}
		workload.UID = types.UID(name)
		if i < 1000 {
			workload.Marks = sample.Marks(model.Release(name, name))
			addRelease(&cluster, workload)
		}
		cluster.Workloads = append(cluster.Workloads, workload)
	}
	for i := range 500 {
		owner := cluster.Workloads[i/2]
		cluster.CRDs = append(cluster.CRDs, sample.CRD(func(crd *model.CRD) {
			crd.Group, crd.Plural, crd.Kind, crd.Marks = owner.Name+".example", fmt.Sprintf("things%d", i), fmt.Sprintf("Thing%d", i), owner.Marks
			crd.Name = crd.Plural + "." + crd.Group
		}))
	}
	cluster.Rights = operator.NewRights(cluster.RBAC)
	return cluster
}

func addRelease(cluster *impact.Cluster, workload model.Workload) {
	name := workload.Name
	cluster.Namespaces = append(cluster.Namespaces, model.Node{ObjectRef: model.NamespaceRef(name)})
	cluster.Services = append(cluster.Services, model.Service{NamespacedName: workload.Ref().NamespacedName(), Selector: workload.PodLabels})
	rules := []rbacv1.PolicyRule{sample.Writes(name+".example", "*"), sample.Writes("apps", "*")}
	cluster.RBAC.Roles = append(cluster.RBAC.Roles, model.Role{NamespacedName: types.NamespacedName{Name: name}, Rules: rules, Marks: workload.Marks})
	cluster.RBAC.Bindings = append(cluster.RBAC.Bindings, model.Binding{
		NamespacedName: types.NamespacedName{Name: name}, Marks: workload.Marks, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: name, Name: name}},
	})
}

// tracedShape has only a lineage.
type tracedShape struct {
	pipeline.Shape
	lineage *impact.Lineage
}

func (s tracedShape) Lineage(context.Context) (*impact.Lineage, error) { return s.lineage, nil }

func (tracedShape) Callers(context.Context) []model.Caller { return nil }

// emptyCluster has no object that depends on an operator.
type emptyCluster struct{ pipeline.Reader }

func (emptyCluster) EachObject(context.Context, *model.CRD, string, func(model.Object), func() bool) (bool, error) {
	return false, nil
}

// BenchmarkLargeCluster measures the work that is left to the server once the API server has answered.
func BenchmarkLargeCluster(b *testing.B) {
	cluster := largeCluster()
	trace := func() *impact.Lineage {
		lineage := impact.NewLineage(cluster)
		lineage.Trace()
		lineage.Recent = lineage.Operated()
		return lineage
	}
	traced := tracedShape{lineage: trace()}
	namespace := pipeline.Deletion{Node: cluster.Namespaces[0]}
	manifest := model.Manifest{Release: cluster.Workloads[0].Marks.Release(), Objects: model.Listed()}
	judge := func() *pipeline.Judge {
		return pipeline.NewWatchingJudge(b.Context(), traced, emptyCluster{}, cluster.Config)
	}
	for name, work := range map[string]func(){
		"a new lineage":    func() { trace() },
		"the registration": func() { traced.lineage.Guarded() },
		"a Namespace":      func() { judge().Delete(b.Context(), namespace) },
		"an upgrade":       func() { traced.lineage.UpgradeMightHarm(manifest) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				work()
			}
		})
	}
}

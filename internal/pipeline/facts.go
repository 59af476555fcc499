package pipeline

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// facts are the reads that the verdicts of one Judge share. Each is made once, when it is first needed.
type facts struct {
	reader    cluster.Reader
	config    *config.Config
	crds      func() ([]*model.CRD, error)
	cluster   func() (impact.Cluster, error)
	workloads func() ([]model.Workload, error)
	claims    func() *impact.ClaimOwners
	owners    func(*model.CRD) ([]model.Node, model.Fact)
}

func newFacts(ctx context.Context, reader cluster.Reader, cfg *config.Config) *facts {
	crds := sync.OnceValues(func() ([]*model.CRD, error) { return reader.CRDs(ctx) })
	workloads := sync.OnceValues(func() ([]model.Workload, error) { return reader.Workloads(ctx, metav1.NamespaceAll) })
	var ownerReads sync.Map
	return &facts{
		reader:    reader,
		config:    cfg,
		crds:      crds,
		cluster:   sync.OnceValues(func() (impact.Cluster, error) { return reader.Cluster(ctx, crds, workloads, cfg) }),
		workloads: workloads,
		claims:    sync.OnceValue(func() *impact.ClaimOwners { return reader.ClaimOwners(ctx) }),
		owners: func(crd *model.CRD) ([]model.Node, model.Fact) {
			read, _ := ownerReads.LoadOrStore(crd.Name, sync.OnceValues(func() ([]model.Node, model.Fact) { return reader.Nodes(ctx, crd) }))
			return read.(func() ([]model.Node, model.Fact))()
		},
	}
}

// trace reads the lineage of the cluster, as it would be without some objects.
func (f *facts) trace(gone sets.Set[model.ObjectRef]) (*impact.Lineage, error) {
	live, err := f.cluster()
	if err != nil {
		return nil, err
	}
	if len(gone) > 0 {
		live = live.Without(gone)
	}
	lineage := impact.NewLineage(live)
	for missing := lineage.Trace(); len(missing) > 0; missing = lineage.Trace() {
		nodes := make([][]model.Node, len(missing))
		listed := make([]model.Fact, len(missing))
		kube.InParallel(len(missing), func(i int) {
			nodes[i], listed[i] = f.owners(missing[i])
		})
		for i, crd := range missing {
			lineage.Add(crd.GroupKind(), nodes[i], listed[i])
		}
	}
	return lineage, nil
}

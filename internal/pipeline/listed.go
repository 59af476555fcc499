package pipeline

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// NewJudge makes a Judge for a program that has no watches. Its shared reads end with ctx.
func NewJudge(ctx context.Context, reader cluster.Reader, cfg *config.Config) *Judge {
	shape := &listedShape{
		crds:      kube.Once(func() ([]*model.CRD, error) { return reader.CRDs(ctx) }),
		workloads: kube.Once(func() ([]model.Workload, error) { return reader.Workloads(ctx, metav1.NamespaceAll) }),
		callers:   kube.Once(func() ([]model.Caller, error) { return reader.Callers(ctx) }),
	}
	shape.lineage = kube.Once(func() (*impact.Lineage, error) {
		live, err := reader.Cluster(ctx, shape.crds, shape.workloads, cfg)
		if err != nil {
			return nil, err
		}
		return traceLive(ctx, reader, live), nil
	})
	judge := NewWatchingJudge(ctx, shape, reader, cfg)
	judge.watched = false
	return judge
}

// listedShape makes each of its lists once, when a verdict first needs it.
type listedShape struct {
	crds      func() ([]*model.CRD, error)
	workloads func() ([]model.Workload, error)
	callers   func() ([]model.Caller, error)
	lineage   func() (*impact.Lineage, error)
}

func (s *listedShape) Lineage(context.Context) (*impact.Lineage, error) { return s.lineage() }

func (s *listedShape) CRDs(context.Context) ([]*model.CRD, error) { return s.crds() }

func (s *listedShape) Workloads(context.Context) []model.Workload {
	listed, _ := s.workloads()
	return listed
}

func (s *listedShape) Callers(context.Context) []model.Caller {
	listed, _ := s.callers()
	return listed
}

// traceLive lists the owners above a cluster's operators, one level at a time.
func traceLive(ctx context.Context, reader cluster.Reader, live impact.Cluster) *impact.Lineage {
	lineage := impact.NewLineage(live)
	for missing := lineage.Trace(); len(missing) > 0; missing = lineage.Trace() {
		nodes := make([][]model.Node, len(missing))
		listed := make([]model.Fact, len(missing))
		kube.InParallel(len(missing), func(i int) {
			nodes[i], listed[i] = reader.Nodes(ctx, missing[i])
		})
		for i, crd := range missing {
			lineage.Add(crd.GroupKind(), nodes[i], listed[i])
		}
	}
	return lineage
}

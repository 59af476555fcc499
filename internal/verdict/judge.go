package verdict

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// Judge gives verdicts from live reads. It reads the CRDs and RBAC once, so make one per request.
type Judge struct {
	// Depth is FirstFound unless the caller wants every dependent.
	Depth dependents.Depth
	// MayDelete reports whether the writer of a record could delete an object. Nil means any.
	MayDelete func(context.Context, release.Object) bool

	clients   *kube.Clients
	config    *config.Config
	reader    crds.Reader
	crds      func() ([]*crds.CRD, error)
	graph     func() (rights.Graph, error)
	workloads func() ([]rights.Workload, error)
	claims    func() *owned.ClaimOwners
}

// NewJudge makes a Judge whose shared reads end with ctx.
func NewJudge(ctx context.Context, reader crds.Reader, cfg *config.Config) *Judge {
	return &Judge{
		clients: reader.Clients,
		config:  cfg,
		reader:  reader,
		crds:    sync.OnceValues(func() ([]*crds.CRD, error) { return reader.List(ctx) }),
		graph:   sync.OnceValues(func() (rights.Graph, error) { return rights.ReadGraph(ctx, reader.Clients) }),
		workloads: sync.OnceValues(func() ([]rights.Workload, error) {
			return kube.ListAll(ctx, rights.WorkloadSources(reader.Clients, metav1.NamespaceAll))
		}),
		claims: sync.OnceValue(func() *owned.ClaimOwners { return owned.ReadClaimOwners(ctx, reader) }),
	}
}

// CRDs are those on which the verdicts rest.
func (j *Judge) CRDs() ([]*crds.CRD, error) { return j.crds() }

// unclaimed reports whether a CRD may have come from any chart's crds/ folder: it names no release,
// and no running workload operates it by name. What cannot be read rules nothing out.
func (j *Judge) unclaimed(crd *crds.CRD) bool {
	if crd.Release != (release.ID{}) {
		return false
	}
	graph, _ := j.graph()
	workloads, _ := j.workloads()
	_, operated := graph.Operator(crd, workloads)
	return !operated
}

// weigh searches for the dependents of a removal among the given CRDs, and adds them to v.
func (j *Judge) weigh(ctx context.Context, v *Verdict, removal *dependents.Removal, among []*crds.CRD) *Verdict {
	var graph rights.Graph
	if len(removal.Workloads) > 0 {
		var err error
		if graph, err = j.graph(); err != nil {
			return v.unobserved(err, removal.Accepted)
		}
	}
	stakes := removal.Stakes(among, graph, j.config)
	v.Overridden = v.Overridden || slices.ContainsFunc(stakes, func(s dependents.Stake) bool {
		return dependents.Accepted(v.override) != 0 || s.Accepted != removal.Accepted
	})
	v.Findings = append(v.Findings, dependents.Search(ctx, j.clients, stakes, j.Depth, j.claims)...)
	return v
}

package verdict

import (
	"context"
	"slices"
	"sync"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// Judge gives verdicts from live reads. It reads the CRDs and RBAC once, so make one per request.
type Judge struct {
	// Depth is FirstFound unless the caller wants every dependent.
	Depth dependents.Depth

	clients *kube.Clients
	config  *config.Config
	reader  crds.Reader
	crds    func() ([]*crds.CRD, error)
	graph   func() (rights.Graph, error)
}

// NewJudge makes a Judge whose shared reads end with ctx.
func NewJudge(ctx context.Context, reader crds.Reader, cfg *config.Config) *Judge {
	return &Judge{
		clients: reader.Clients,
		config:  cfg,
		reader:  reader,
		crds:    sync.OnceValues(func() ([]*crds.CRD, error) { return reader.List(ctx) }),
		graph:   sync.OnceValues(func() (rights.Graph, error) { return rights.ReadGraph(ctx, reader.Clients) }),
	}
}

// weigh searches for the dependents of a removal among the given CRDs, and adds them to v.
func (j *Judge) weigh(ctx context.Context, v *Verdict, removal *dependents.Removal, among []*crds.CRD) *Verdict {
	var graph rights.Graph
	if len(removal.Accounts) > 0 {
		var err error
		if graph, err = j.graph(); err != nil {
			return v.unobserved(err, removal.Accepted)
		}
	}
	stakes := removal.Stakes(among, graph, j.config)
	v.Overridden = v.Overridden || slices.ContainsFunc(stakes, func(s dependents.Stake) bool {
		return dependents.Accepted(v.override) != 0 || s.Accepted != removal.Accepted
	})
	v.Findings = append(v.Findings, dependents.Search(ctx, j.clients, stakes, j.Depth)...)
	return v
}

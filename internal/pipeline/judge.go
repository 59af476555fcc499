// Package pipeline takes a removal from its trigger to its verdict, for the server and for the plugin:
//
//	trigger -> Change -> facts -> Impact -> Verdict
//
// Each trigger has a file here that builds the Change. The rest is the same for all. The caller acts.
package pipeline

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Depth says how far a search goes once it has found dependents.
type Depth int

// The depths.
const (
	FirstFound Depth = iota
	Every
)

// Judge gives verdicts from live reads. It reads the CRDs and RBAC once, so make one per request.
type Judge struct {
	Depth Depth
	// AwaitsDeletions has a verdict wait, within its deadline, while all dependents are being deleted.
	// Terraform, for one, removes an application and then its operator without a pause.
	AwaitsDeletions bool
	// MayDelete reports whether the remover could delete an object. Nil means that it could delete any.
	MayDelete func(context.Context, model.ObjectRef) bool

	reader    cluster.Reader
	config    *config.Config
	crds      func() ([]*model.CRD, error)
	rights    func() (operator.Rights, error)
	workloads func() ([]model.Workload, error)
	claims    func() *impact.ClaimOwners
}

// NewJudge makes a Judge whose shared reads end with ctx.
func NewJudge(ctx context.Context, reader cluster.Reader, cfg *config.Config) *Judge {
	return &Judge{
		reader:    reader,
		config:    cfg,
		crds:      sync.OnceValues(func() ([]*model.CRD, error) { return reader.CRDs(ctx) }),
		rights:    sync.OnceValues(func() (operator.Rights, error) { return reader.Rights(ctx) }),
		workloads: sync.OnceValues(func() ([]model.Workload, error) { return reader.Workloads(ctx, metav1.NamespaceAll) }),
		claims:    sync.OnceValue(func() *impact.ClaimOwners { return reader.ClaimOwners(ctx) }),
	}
}

// CRDs are those on which the verdicts rest.
func (j *Judge) CRDs() ([]*model.CRD, error) { return j.crds() }

// judge gives the verdict on a removal, as far as the objects of the given CRDs go.
func (j *Judge) judge(ctx context.Context, removal model.Removal, crds []*model.CRD) *verdict.Verdict {
	facts := impact.Cluster{CRDs: crds, Config: j.config}
	if len(removal.Workloads) > 0 {
		rights, err := j.rights()
		if err != nil {
			return unknownImpact(removal, err)
		}
		facts.Rights = rights
	}
	if impact.NeedsWorkloads(&removal.Change) {
		// These can only show that a CRD is another operator's, so a failed read is the cautious one.
		facts.Workloads, _ = j.workloads()
	}
	affected := impact.Affected(&removal.Change, facts)
	v := j.searchAll(ctx, removal, affected)
	for j.AwaitsDeletions && v.OnlyDeleting() && pause(ctx) {
		next := j.searchAll(ctx, removal, affected)
		if ctx.Err() != nil {
			// The last whole verdict says more than a time-out does.
			break
		}
		v = next
	}
	return v
}

// pause waits before the next search, and reports false if ctx ends first.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(250 * time.Millisecond):
		return true
	}
}

func (j *Judge) searchAll(ctx context.Context, removal model.Removal, affected []impact.AffectedCRD) *verdict.Verdict {
	v := verdict.New(removal, affected)
	kube.InParallel(len(v.Findings), func(i int) {
		if v.Findings[i].NeedsSearch() {
			j.search(ctx, v.Findings[i])
		}
	})
	return v
}

// search tells a finding of the objects of its CRD, a page at a time.
func (j *Judge) search(ctx context.Context, finding *verdict.Finding) {
	add := func(object model.Object) {
		effect := finding.Evaluate(object)
		var claim model.Fact
		if finding.NeedsClaim(effect) {
			claim = j.claims().Of(object)
		}
		finding.Add(effect, claim)
	}
	enough := func() bool { return j.Depth == FirstFound && len(finding.Dependents) > 0 }
	more, err := j.reader.EachObject(ctx, finding.CRD, finding.Namespace(), add, enough)
	finding.More = more
	if err != nil {
		finding.Fail(kube.Unobserved(err))
	}
}

func unknownImpact(removal model.Removal, err error) *verdict.Verdict {
	return verdict.Failed(removal, verdict.UnknownImpact, kube.Unobserved(err))
}

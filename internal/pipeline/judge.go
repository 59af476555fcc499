// Package pipeline takes a removal from its trigger to its verdict, for the server and for the plugin:
//
//	trigger -> Change -> facts -> Impact -> Verdict
//
// Each trigger has a file here that builds the Change. The rest is the same for all. The caller acts.
package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Shape is the cluster's CRDs, workloads, rights, Services and Namespaces, and the owners above its operators. The
// server has it from watches, and the plugin lists it.
type Shape interface {
	// Lineage may return an older one beside an error.
	Lineage(context.Context) (*impact.Lineage, error)
	CRDs(context.Context) ([]*model.CRD, error)
	// Workloads and Callers return what is known. No verdict rests on them: they only add names and parts.
	Workloads(context.Context) []model.Workload
	Callers(context.Context) []model.Caller
}

// Reader makes the live reads of a verdict.
type Reader interface {
	CRDAt(ctx context.Context, name, resourceVersion string) (*model.CRD, error)
	EachObject(ctx context.Context, crd *model.CRD, namespace string, visit func(model.Object), enough func() bool) (more bool, err error)
	ClaimOwners(context.Context) *impact.ClaimOwners
	Workloads(ctx context.Context, namespace string) ([]model.Workload, error)
	Pods(ctx context.Context, namespace string) ([]model.Workload, error)
	Node(context.Context, model.ObjectRef, model.Kinds) (model.Node, model.Fact)
	Installers(context.Context, model.ObjectRef) ([]model.Installer, error)
	InstallersOf(context.Context, *model.CRD, model.ObjectRef) ([]model.Installer, error)
}

// Depth says how far a search goes once it has found dependents.
type Depth int

// The depths.
const (
	FirstFound Depth = iota
	Every
	// NoObjects lists none. The verdict then says only which CRDs are affected.
	NoObjects
)

// Judge gives verdicts. It reads the volume claims once, so make one per request.
type Judge struct {
	Depth Depth
	// AwaitsDeletions has a verdict wait, within its deadline, while all dependents are being deleted.
	// Terraform, for one, removes an application and then its operator without a pause.
	AwaitsDeletions bool
	// IgnoresOverrides has a verdict find the dependents although their harm is accepted.
	IgnoresOverrides bool
	// LooksEverywhere has a verdict search every custom kind for what erased objects own, and not only those that the
	// server searches.
	LooksEverywhere bool
	// Terms are those of the earlier verdicts that bear on the removal.
	Terms removal.Terms
	// MayDelete reports whether the remover could delete an object. Nil means that it could delete any.
	MayDelete func(context.Context, model.ObjectRef) bool
	// OnDependent, unless it is nil, hears of a kind as soon as an object of that stands in the way, while the verdict
	// goes on. It is called from several goroutines.
	OnDependent func(model.Removal, *model.CRD)
	// Turns, unless it is nil, bounds the lists that several judges have in flight.
	Turns chan struct{}

	shape  Shape
	reader Reader
	config *config.Config
	// watched means that the shape may lag, so that an allowed removal has its grounds read live.
	watched bool
	claims  func() (*impact.ClaimOwners, error)
	// earlier is what a file of manifests has deleted before this request.
	earlier earlier
}

// NewWatchingJudge makes a Judge for a shape that comes from watches. Its shared reads end with ctx.
func NewWatchingJudge(ctx context.Context, shape Shape, reader Reader, cfg *config.Config) *Judge {
	claims := kube.Once(func() (*impact.ClaimOwners, error) { return reader.ClaimOwners(ctx), nil })
	return &Judge{shape: shape, reader: reader, config: cfg, watched: true, claims: claims}
}

// CRDs are those on which the verdicts rest.
func (j *Judge) CRDs(ctx context.Context) ([]*model.CRD, error) { return j.shape.CRDs(ctx) }

// Lineage is the operators and CRDs on which the verdicts rest, and all that could take one along.
func (j *Judge) Lineage(ctx context.Context) (*impact.Lineage, error) { return j.shape.Lineage(ctx) }

// spread completes a cascade, with live reads of the installers that it meets.
func (j *Judge) spread(ctx context.Context, lineage *impact.Lineage, cascade *impact.Cascade) error {
	for unread := cascade.Spread(); len(unread) > 0; unread = cascade.Spread() {
		found := make([][]model.Installer, len(unread))
		failures := make([]error, len(unread))
		kube.InParallel(len(unread), func(i int) {
			found[i], failures[i] = j.reader.InstallersOf(ctx, lineage.Kinds[unread[i].GroupKind], unread[i].ObjectRef)
		})
		if err := cmp.Or(failures...); err != nil {
			return err
		}
		for i, node := range unread {
			// One that is gone by now removes nothing.
			cascade.Read(append(found[i], model.Installer{Node: node})[0])
		}
	}
	return nil
}

// judge gives the verdict on a removal whose Change has all that goes.
func (j *Judge) judge(ctx context.Context, r model.Removal, in impact.Cluster) *verdict.Verdict {
	// A cache of finalizers says which operators to guard. It does not prove that no object has one.
	in.Finalizers = impact.Finalizers{Unread: true}
	in.LoseServices(&r.Change)
	affected := impact.Affected(&r.Change, in)
	if !r.SkipsPrecaution {
		affected = append(affected, in.Unattended(&r.Change, affected)...)
	}
	if j.IgnoresOverrides {
		r.Override.Value = ""
		for i := range affected {
			affected[i].AllowDelete = ""
		}
	}
	search := func() *verdict.Verdict { return j.searchWithOwned(ctx, &r, affected, in) }
	v := search()
	if j.refreshOverrides(ctx, v, &r, affected, in) {
		v = search()
	}
	v = j.awaitDeletions(ctx, v, search)
	v.DropUnaffected()
	j.nameAlong(ctx, v)
	if j.watched && !v.Harmful() && !r.Advisory {
		j.confirmGrounds(ctx, v, in)
	}
	if !v.Harmful() && len(affected) > 0 && len(r.Services) > 0 && !r.PreDeleteHookRuns && !r.Advisory {
		v.Leftovers = impact.Leftovers(&r.Change, j.shape.Callers(ctx))
	}
	return v
}

func unknownImpact(r model.Removal, err error) *verdict.Verdict {
	return verdict.Failed(r, verdict.UnknownImpact, kube.Unobserved(err))
}

// overrideAmong is the override of the first node that has one, or else the place for one on the first.
func overrideAmong(nodes []model.Node) model.Override {
	if len(nodes) == 0 {
		return model.Override{}
	}
	i := slices.IndexFunc(nodes, func(node model.Node) bool { return node.AllowDelete != "" })
	override := nodes[max(i, 0)].Override()
	override.Watched = true
	return override
}

func nodesOf(workloads []model.Workload) []model.Node {
	var nodes []model.Node
	for _, workload := range workloads {
		nodes = append(nodes, workload.Node())
	}
	return nodes
}

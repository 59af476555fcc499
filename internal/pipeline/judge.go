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
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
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
	// NoObjects lists none. The verdict then says only which CRDs are affected.
	NoObjects
)

// Judge gives verdicts from live reads. It reads all but the dependents once, so make one per request.
type Judge struct {
	Depth Depth
	// AwaitsDeletions has a verdict wait, within its deadline, while all dependents are being deleted.
	// Terraform, for one, removes an application and then its operator without a pause.
	AwaitsDeletions bool
	// IgnoresOverrides has a verdict find the dependents although their harm is accepted.
	IgnoresOverrides bool
	// MayDelete reports whether the remover could delete an object. Nil means that it could delete any.
	MayDelete func(context.Context, model.ObjectRef) bool
	// Inherited returns the override with which something above a HelmRelease was deleted, if all these
	// objects were to go with it. It may be nil.
	Inherited func([]types.UID) string
	// Recent are the operators that the server remembers.
	Recent impact.Operated

	*facts
	lineage func() (*impact.Lineage, error)
	// earlier is what a file of manifests has deleted before this request.
	earlier earlier
	// inventoryOutdated means that this request is a prune which its Application does not show. The Application then
	// says no more of the workload whose hold is judged again.
	inventoryOutdated bool
	// awaitsUntil ends the wait for deletions before the deadline, unless it is zero.
	awaitsUntil time.Time
}

// NewJudge makes a Judge whose shared reads end with ctx.
func NewJudge(ctx context.Context, reader cluster.Reader, cfg *config.Config) *Judge {
	j := &Judge{facts: newFacts(ctx, reader, cfg)}
	j.lineage = sync.OnceValues(func() (*impact.Lineage, error) { return j.trace(nil) })
	return j
}

// CRDs are those on which the verdicts rest.
func (j *Judge) CRDs() ([]*model.CRD, error) { return j.crds() }

// Lineage is the operators and CRDs on which the verdicts rest, and all that could take one along.
func (j *Judge) Lineage() (*impact.Lineage, error) { return j.lineage() }

// Find returns a live operator, CRD or owner of one.
func (j *Judge) Find(ref model.ObjectRef) (node model.Node, found bool, err error) {
	lineage, err := j.lineage()
	if err == nil {
		node, found = lineage.Find(ref)
	}
	return node, found, err
}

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
func (j *Judge) judge(ctx context.Context, removal model.Removal, in impact.Cluster) *verdict.Verdict {
	in.Recent = j.Recent
	in.LoseServices(&removal.Change)
	affected := impact.Affected(&removal.Change, in)
	if j.IgnoresOverrides {
		removal.Override.Value = ""
		for i := range affected {
			affected[i].AllowDelete = ""
		}
	}
	v := j.searchAll(ctx, removal, affected)
	for j.mayAwait() && v.Refused() && v.OnlyDeleting() && pause(ctx) {
		next := j.searchAll(ctx, removal, affected)
		if ctx.Err() != nil {
			// The last whole verdict says more than a time-out does.
			break
		}
		v = next
	}
	v.DropUnaffected()
	j.nameAlong(v)
	if !v.Harmful() && len(affected) > 0 && len(removal.Services) > 0 && !removal.PreDeleteHookRuns && !removal.Advisory {
		// A failed read costs only a warning.
		callers, _ := j.reader.Configurations(ctx)
		v.Leftovers = impact.Leftovers(&removal.Change, callers)
	}
	return v
}

func (j *Judge) mayAwait() bool {
	return j.AwaitsDeletions && (j.awaitsUntil.IsZero() || time.Now().Before(j.awaitsUntil))
}

// pause waits before the next read, and reports false if ctx ends first.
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
		if j.needsSearch(v.Findings[i], removal) {
			j.search(ctx, v.Findings[i])
		}
	})
	return v
}

// needsSearch spares a list of all that is to be erased where no volume claim can go with any of it.
func (j *Judge) needsSearch(finding *verdict.Finding, removal model.Removal) bool {
	if j.Depth == NoObjects || !finding.NeedsSearch() {
		return false
	}
	if !finding.OnlyClaimsCount() {
		return true
	}
	return j.claims().OfKind(finding.CRD).State != model.Absent || j.claims().In(removal.Namespaces.UnsortedList()...).State != model.Absent
}

// nameAlong tells each finding what would go with its erased dependents.
func (j *Judge) nameAlong(v *verdict.Verdict) {
	for _, finding := range v.Findings {
		var erased []*impact.Effect
		for _, dependent := range finding.Dependents {
			if dependent.Harm.Has(model.Erased) {
				erased = append(erased, &dependent.Effect)
			}
		}
		if len(erased) > 0 {
			// A failed read costs only some names.
			workloads, _ := j.workloads()
			finding.Along = j.claims().Along(erased, workloads)
		}
	}
}

// search tells a finding of the objects of its CRD, a page at a time.
func (j *Judge) search(ctx context.Context, finding *verdict.Finding) {
	add := func(object model.Object) {
		if j.earlier.hasRemoved(finding.CRD, object) {
			return
		}
		effect := finding.Evaluate(object)
		if effect.Controlled && effect.Harm != 0 && finding.WantsPodsOf(object.Namespace) {
			// Without them, the object counts.
			pods, _ := j.reader.Pods(ctx, object.Namespace)
			finding.AddPods(pods)
			effect = finding.Evaluate(object)
		}
		var claim model.Fact
		if finding.NeedsClaim(effect) {
			claim = j.claims().Of(object)
			// Few claims have owners. Those beside a dependent go with their Namespace all the same.
			if claim.State == model.Absent && effect.InNamespace && finding.Counts(effect) {
				claim = j.claims().In(object.Namespace)
			}
		}
		finding.Add(effect, claim)
	}
	enough := func() bool { return j.Depth == FirstFound && len(finding.Dependents) > 0 }
	more, err := j.reader.EachObject(ctx, finding.CRD, finding.Namespace(), add, enough)
	finding.Searched(more)
	if err != nil {
		finding.Fail(kube.Unobserved(err))
	}
}

func unknownImpact(removal model.Removal, err error) *verdict.Verdict {
	return verdict.Failed(removal, verdict.UnknownImpact, kube.Unobserved(err))
}

// overrideAmong is the override of the first node that has one, or else the place for one on the first.
func overrideAmong(nodes []model.Node) model.Override {
	if len(nodes) == 0 {
		return model.Override{}
	}
	i := slices.IndexFunc(nodes, func(node model.Node) bool { return node.AllowDelete != "" })
	return nodes[max(i, 0)].Override()
}

func nodesOf(workloads []model.Workload) []model.Node {
	var nodes []model.Node
	for _, workload := range workloads {
		nodes = append(nodes, workload.Node())
	}
	return nodes
}

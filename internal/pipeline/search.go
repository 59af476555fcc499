package pipeline

import (
	"context"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// kindsAtOnce is high because an operator can have a hundred CRDs, and a small first page settles most of them.
const kindsAtOnce = 32

// awaitDeletions searches again for as long as a verdict may wait for objects that are being deleted.
func (j *Judge) awaitDeletions(ctx context.Context, v *verdict.Verdict, search func() *verdict.Verdict) *verdict.Verdict {
	for j.AwaitsDeletions && v.Refused() && v.OnlyDeleting() && kube.Pause(ctx, lookAgain) {
		next := search()
		if ctx.Err() != nil {
			// The last whole verdict says more than a time-out does.
			break
		}
		v = next
	}
	return v
}

// lookAgain is the wait before a list is repeated.
const lookAgain = 3 * kube.Poll

// round is one search of all affected kinds.
type round struct {
	*Judge

	removal model.Removal
	// owned is shown every object. It is nil once it is known what goes with an owner.
	owned *sharedOwned
	// mayCollect means that the objects of a CRD that stays may go with an owner, whatever else is accepted.
	mayCollect bool
	// refuses means that a dependent was found which cannot turn out to be the remover's own.
	refuses atomic.Bool
}

func (j *Judge) searchAll(ctx context.Context, r model.Removal, affected []impact.AffectedCRD, owned *sharedOwned) *verdict.Verdict {
	v := verdict.New(r, affected)
	if j.Depth == NoObjects || r.Accepted == model.AnyHarm {
		return v
	}
	this := &round{Judge: j, removal: r, owned: owned, mayCollect: owned != nil && owned.MayCollect()}
	// Without a context that can end, because a search that was left out would look like one that found nothing.
	workqueue.ParallelizeUntil(context.Background(), kindsAtOnce, len(v.Findings), func(i int) {
		if finding := v.Findings[i]; finding.NeedsSearch() || finding.MaySave() || this.followsOwners(finding) {
			this.search(ctx, finding)
		}
	})
	return v
}

// followsOwners reports whether all objects of a kind must be seen, to know which of them go with an owner.
func (r *round) followsOwners(finding *verdict.Finding) bool {
	return r.mayCollect && !finding.Goes && !finding.CRD.BuiltIn && finding.CRD.Established && len(finding.CRD.Served) > 0
}

// search tells a finding of the objects of its CRD, a page at a time. Where none can count, it reads only the first
// page, which spares the snapshot of a CRD that has no objects.
func (r *round) search(ctx context.Context, finding *verdict.Finding) {
	needsAll := func() bool { return r.mayCount(finding, r.removal) || r.followsOwners(finding) && !r.refuses.Load() }
	enough := func() bool {
		return r.Depth == FirstFound && len(finding.Dependents) > 0 && r.refuses.Load() || !needsAll()
	}
	namespace := finding.Namespace()
	if r.owned != nil && r.owned.ErasesKinds() {
		namespace = metav1.NamespaceAll
	}
	var more bool
	err := r.inTurn(ctx, func() (err error) {
		more, err = r.reader.EachObject(ctx, finding.CRD, namespace, r.visitor(ctx, finding), enough)
		return err
	})
	if err != nil {
		r.fail(finding, err)
		return
	}
	finding.Searched(more)
}

// visitor weighs each object of a kind, and reports the first dependent that is sure to refuse the removal.
func (r *round) visitor(ctx context.Context, finding *verdict.Finding) func(model.Object) {
	reported := false
	return func(object model.Object) {
		before := len(finding.Dependents)
		r.weigh(ctx, finding, object)
		if reported || len(finding.Dependents) == before || r.owned != nil && r.owned.MayBeOwn(object) {
			return
		}
		reported = true
		r.refuses.Store(true)
		if r.OnDependent != nil && !r.removal.Advisory {
			r.OnDependent(r.removal, finding.CRD)
		}
	}
}

// fail notes a failed list. Where no object of the kind could count, the snapshot will try it again.
func (r *round) fail(finding *verdict.Finding, err error) {
	switch {
	case r.mayCount(finding, r.removal) || r.followsOwners(finding) && !finding.AcceptsUnsaved():
		finding.Fail(kube.Unobserved(err))
	case r.owned != nil && finding.Possible().Has(model.Erased):
		r.owned.SeeUnlisted()
	}
}

func (j *Judge) inTurn(ctx context.Context, list func() error) error {
	if j.Turns == nil {
		return list()
	}
	select {
	case j.Turns <- struct{}{}:
		defer func() { <-j.Turns }()
		return list()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// mayCount reports whether some object could be a dependent. Where all may be erased, that takes a volume claim.
func (j *Judge) mayCount(finding *verdict.Finding, r model.Removal) bool {
	if !finding.NeedsSearch() || !finding.OnlyClaimsCount() {
		return finding.NeedsSearch()
	}
	claims := j.claimOwners()
	return claims.OfKind(finding.CRD).State != model.Absent || claims.In(r.Namespaces.UnsortedList()...).State != model.Absent
}

// claimOwners has no error, because the owners note what could not be read as gaps.
func (j *Judge) claimOwners() *impact.ClaimOwners {
	claims, _ := j.claims()
	return claims
}

// weigh tells a finding of one object, after the reads that its effect calls for.
func (r *round) weigh(ctx context.Context, finding *verdict.Finding, object model.Object) {
	if r.earlier.hasRemoved(finding.CRD, object) {
		return
	}
	effect := finding.Evaluate(object)
	if effect.Controlled && effect.Harm != 0 && finding.WantsPodsOf(object.Namespace) {
		// Without them, the object counts.
		pods, _ := r.reader.Pods(ctx, object.Namespace)
		finding.AddPods(pods)
		effect = finding.Evaluate(object)
	}
	if r.owned != nil {
		r.owned.See(finding.CRD, effect)
	}
	var claim model.Fact
	if finding.NeedsClaim(effect) {
		claim = r.claimOwners().Of(object)
		// Few claims have owners. Those beside a dependent go with their Namespace all the same.
		if claim.State == model.Absent && effect.InNamespace && finding.Counts(effect) {
			claim = r.claimOwners().In(object.Namespace)
		}
	}
	finding.Add(effect, claim)
}

// nameAlong tells each finding what would go with its erased dependents.
func (j *Judge) nameAlong(ctx context.Context, v *verdict.Verdict) {
	for _, finding := range v.Findings {
		var erased []*impact.Effect
		for _, dependent := range finding.Dependents {
			if dependent.Harm.Has(model.Erased) {
				erased = append(erased, &dependent.Effect)
			}
		}
		if len(erased) > 0 {
			finding.Along = j.claimOwners().Along(erased, j.shape.Workloads(ctx))
		}
	}
}

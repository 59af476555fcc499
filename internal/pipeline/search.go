package pipeline

import (
	"context"

	"k8s.io/client-go/util/workqueue"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// kindsAtOnce is high because an operator can have a hundred CRDs, and a small first page settles most of them.
const kindsAtOnce = 32

// awaitDeletions searches again for as long as a verdict may wait for objects that are being deleted.
func (j *Judge) awaitDeletions(ctx context.Context, v *verdict.Verdict, r model.Removal, affected []impact.AffectedCRD) *verdict.Verdict {
	for j.AwaitsDeletions && v.Refused() && v.OnlyDeleting() && kube.Pause(ctx, lookAgain) {
		next := j.searchAll(ctx, r, affected)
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

func (j *Judge) searchAll(ctx context.Context, r model.Removal, affected []impact.AffectedCRD) *verdict.Verdict {
	v := verdict.New(r, affected)
	if j.Depth == NoObjects || r.Accepted == model.AnyHarm {
		return v
	}
	// Without a context that can end, because a search that was left out would look like one that found nothing.
	workqueue.ParallelizeUntil(context.Background(), kindsAtOnce, len(v.Findings), func(i int) {
		if finding := v.Findings[i]; finding.NeedsSearch() || finding.MaySave() {
			j.search(ctx, r, finding)
		}
	})
	return v
}

// search tells a finding of the objects of its CRD, a page at a time. Where none can count, it reads only the first
// page, which spares the snapshot of a CRD that has no objects.
func (j *Judge) search(ctx context.Context, r model.Removal, finding *verdict.Finding) {
	add := func(object model.Object) {
		hadNone := len(finding.Dependents) == 0
		j.weigh(ctx, finding, object)
		if hadNone && len(finding.Dependents) > 0 && j.OnDependent != nil && !r.Advisory {
			j.OnDependent(r, finding.CRD)
		}
	}
	enough := func() bool { return j.Depth == FirstFound && len(finding.Dependents) > 0 || !j.mayCount(finding, r) }
	var more bool
	err := j.inTurn(ctx, func() (err error) {
		more, err = j.reader.EachObject(ctx, finding.CRD, finding.Namespace(), add, enough)
		return err
	})
	switch {
	case err == nil:
		finding.Searched(more)
	case j.mayCount(finding, r):
		finding.Fail(kube.Unobserved(err))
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
func (j *Judge) weigh(ctx context.Context, finding *verdict.Finding, object model.Object) {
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
		claim = j.claimOwners().Of(object)
		// Few claims have owners. Those beside a dependent go with their Namespace all the same.
		if claim.State == model.Absent && effect.InNamespace && finding.Counts(effect) {
			claim = j.claimOwners().In(object.Namespace)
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

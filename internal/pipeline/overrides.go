package pipeline

import (
	"context"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// watchedOverride is an override that a verdict has from the watches, and not from the request.
type watchedOverride struct {
	model.Override
	// set changes it for the next search.
	set func(value string)
}

// refreshOverrides reads live the overrides that a verdict rests on or, if it refuses, that it would advise. People set
// one and retry at once, which is sooner than a watch may tell. It reports whether it has changed any in r or affected.
func (j *Judge) refreshOverrides(ctx context.Context, v *verdict.Verdict, r *model.Removal, affected []impact.AffectedCRD, in impact.Cluster) (changed bool) {
	watched := watchedOverrides(v, r, affected)
	if !j.watched || len(watched) == 0 {
		return false
	}
	kinds := model.NewKinds(in.CRDs)
	live := make([]model.Node, len(watched))
	facts := make([]model.Fact, len(watched))
	kube.InParallel(len(watched), func(i int) { live[i], facts[i] = j.reader.Node(ctx, watched[i].Holder, kinds) })
	for i, override := range watched {
		switch {
		case facts[i].State == model.Unobserved && !v.Refused():
			v.Fail(verdict.UnknownImpact, facts[i])
		case live[i].UID == override.UID && live[i].AllowDelete != override.Value:
			// An override that has gone with its object stands as it was.
			override.set(live[i].AllowDelete)
			changed = true
		}
	}
	return changed
}

func watchedOverrides(v *verdict.Verdict, r *model.Removal, affected []impact.AffectedCRD) []watchedOverride {
	var watched []watchedOverride
	if r.Advisory {
		return nil
	}
	if r.Override.Watched && len(affected) > 0 && (v.Refused() || model.AcceptedBy(r.Override.Value) != 0) {
		watched = append(watched, watchedOverride{Override: r.Override, set: r.SetWatchedOverride})
	}
	shown, _ := v.Shown()
	for i := range affected {
		crd := affected[i].CRD
		isShown := slices.ContainsFunc(shown, func(finding *verdict.Finding) bool { return finding.CRD == crd })
		matters := isShown || !v.Refused() && model.AcceptedBy(crd.AllowDelete) != 0
		if matters && affected[i].Goes && r.Subject.ObjectRef != crd.Node().ObjectRef {
			watched = append(watched, watchedOverride{Override: crd.Node().Override(), set: func(value string) { affected[i].AllowDelete = value }})
		}
	}
	return watched
}

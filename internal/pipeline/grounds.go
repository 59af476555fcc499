package pipeline

import (
	"context"
	"maps"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// confirmGrounds reads by name what an allowed removal rests on, since the watches may lag: a workload that takes over,
// or an owner that stays. It refuses the removal if one is no longer as they had it.
func (j *Judge) confirmGrounds(ctx context.Context, v *verdict.Verdict, in impact.Cluster) {
	grounds := groundsOf(v, in)
	if len(grounds) == 0 {
		return
	}
	kinds := model.NewKinds(in.CRDs)
	live := make([]model.Node, len(grounds))
	facts := make([]model.Fact, len(grounds))
	kube.InParallel(len(grounds), func(i int) { live[i], facts[i] = j.reader.Node(ctx, grounds[i].ObjectRef, kinds) })
	for i, ground := range grounds {
		switch {
		case facts[i].State == model.Unobserved:
			v.Fail(verdict.UnknownImpact, facts[i])
		case facts[i].State == model.Absent || !ground.StandsAs(live[i]):
			// The reader of a refusal may have no right to know the object's name.
			v.Fail(verdict.CannotPass, model.Fact{Reason: "a " + ground.Kind + " on which the verdict rests has just changed"})
		}
	}
}

// groundsOf returns each ground once.
func groundsOf(v *verdict.Verdict, in impact.Cluster) []model.Node {
	grounds := map[model.ObjectRef]model.Node{}
	for _, node := range v.Grounds {
		grounds[node.ObjectRef] = node
	}
	if survivors := v.TakenOverBy(); len(survivors) > 0 {
		// A pod that takes over has been read live, and is not among these.
		for _, workload := range in.Workloads {
			if survivors.Has(workload.Ref()) {
				grounds[workload.Ref()] = workload.Node()
			}
		}
	}
	return slices.Collect(maps.Values(grounds))
}

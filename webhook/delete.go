package webhook

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
)

type deletionRule func(*verdict.Judge, context.Context, metav1.Object) *verdict.Verdict

// admitDelete sees the deletion of an object of a guarded release. Outside an uninstall it refuses
// only what cannot be undone: a CRD with dependents.
func (g *Guard) admitDelete(ctx context.Context, r *request) answer {
	if r.Resource.Group == crds.Resource.Group && r.Resource.Resource == crds.Resource.Resource {
		return g.admitRemoval(ctx, r, "delete-crd", (*verdict.Judge).DeleteCRD)
	}
	return g.admitRemoval(ctx, r, "", nil)
}

// admitNamespace sees the deletion of a Namespace that holds a guarded release.
func (g *Guard) admitNamespace(ctx context.Context, r *request) answer {
	return g.admitRemoval(ctx, r, "delete-namespace", (*verdict.Judge).DeleteNamespace)
}

func (g *Guard) admitRemoval(ctx context.Context, r *request, action string, rule deletionRule) answer {
	object, err := metadataOf(r.OldObject.Raw)
	if err != nil {
		return refuse(err.Error())
	}
	if owner := release.Of(object); owner.Valid() && g.Config.Mode == config.Enforce {
		all, err := g.current(ctx)
		if err != nil {
			return unknownHolds(err)
		}
		ruled := all[rulingKey(owner, r.UserInfo.Username)]
		if ruled.Held {
			return g.held(ctx, r, ruled)
		}
		if slices.Contains(ruled.Clears, object.UID) {
			return answer{}
		}
	}
	if rule == nil || object.DeletionTimestamp != nil {
		return answer{}
	}
	v := g.judge(ctx, func(ctx context.Context, j *verdict.Judge) *verdict.Verdict { return rule(j, ctx, object) })
	g.report(r, action, v)
	switch {
	case !v.Refused():
		return answer{warnings: v.Idle()}
	case g.Config.Mode == config.Warn:
		return g.wouldRefuse(ctx, r, v)
	}
	refusal := answer{refusal: names.Product + " refused to " + v.Action + ".\n" + strings.Join(g.explain(ctx, r, v), "\n")}
	if action == "delete-crd" {
		// Helm 3 swallows a refused delete during an upgrade, but prints a warning.
		refusal.warnings = []string{names.Product + " kept CRD " + object.Name + ": " + v.Summary() + "."}
	}
	return refusal
}

// admitHook sees the creation of a pre-delete hook. Refusing it stops Helm before the hook can run.
func (g *Guard) admitHook(ctx context.Context, r *request) answer {
	all, err := g.current(ctx)
	if err != nil {
		return unknownHolds(err)
	}
	for _, hold := range all {
		// A hold that was placed before a crash does not know its hooks yet.
		mine := slices.Contains(hold.Hooks, r.Namespace+"/"+r.Kind.Kind+"/"+r.Name) || !hold.Judged && hold.Release.Namespace == r.Namespace
		if hold.Held && hold.User == r.UserInfo.Username && mine {
			return g.held(ctx, r, hold)
		}
	}
	return answer{}
}

func unknownHolds(err error) answer {
	return refuse("cannot tell whether an uninstall is on hold: " + observe.Cause(err))
}

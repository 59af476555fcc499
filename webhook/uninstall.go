package webhook

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
)

// admitUninstall sees Helm change a record to "uninstalling", and gives one verdict for the whole
// attempt. Helm ignores a refusal here, so the hold is what stops it.
func (g *Guard) admitUninstall(ctx context.Context, r *request) answer {
	before, after, err := recordsOf(r)
	if err != nil {
		return refuse(err.Error())
	}
	if before.Status() == release.Uninstalling && bytes.Equal(before.Value, after.Value) {
		// Not Helm, but someone who sets the override on a release that is stuck.
		return answer{}
	}
	binding := !isDryRun(r) && g.Config.Mode == config.Enforce
	hold := ruling{
		Release: after.KeptAs(),
		User:    r.UserInfo.Username, RecordNamespace: after.Namespace, Held: true, Life: holdBase,
	}

	// One deadline for all that comes before the answer, which leaves time to put a hold in force.
	judging, cancel := context.WithTimeout(ctx, g.Config.VerdictTimeout.Value())
	defer cancel()
	attempt, err := g.decode(judging, before, after)
	if errors.Is(err, release.ErrCorrupt) {
		// Helm cannot have sent it, so no deletes follow, and no hold is needed.
		return g.conclude(ctx, r, verdict.Unreadable(before, err), nil, false)
	}
	if err == nil {
		if hold.Release = attempt.Record.ID(); !g.hasStanding(judging, r, hold) {
			return answer{}
		}
	}
	continues, earlier := err == nil && attempt.Continues, false
	if binding && !continues {
		// First, so that a crash from here on fails closed.
		earlier = g.place(ctx, hold)
	}
	if err == nil {
		err = g.withRoom(judging, r.Namespace, func() (err error) { attempt.Contents, err = attempt.Record.Contents(); return err })
	}

	var v *verdict.Verdict
	if err != nil {
		v, hold.Configurations = verdict.Unreadable(before, err), true
	} else {
		v = g.judge(judging, func(ctx context.Context, j *verdict.Judge) *verdict.Verdict { return j.Uninstall(ctx, *attempt) })
		hold.cover(attempt.Contents)
	}
	switch {
	case continues:
		// A hook has run already, so no failure may refuse now. The pass may have lapsed meanwhile.
		if binding && !v.Refused() {
			if err := g.pass(ctx, hold, v.Clears, false); err != nil {
				slog.Warn("could not renew a pass", "release", hold.Release.String(), "error", err)
			}
		}
		return answer{}
	case !binding:
		return g.conclude(ctx, r, v, nil, false)
	}
	return g.conclude(ctx, r, v, &hold, earlier)
}

// cover sizes a hold to the release.
func (r *ruling) cover(contents release.Contents) {
	r.Judged = true
	r.Life += time.Duration(len(contents.Deleted)) * holdPerObject
	r.Configurations = slices.ContainsFunc(contents.Deleted, release.Object.IsWebhookConfiguration)
	// Helm stops at the first hook that it cannot create, and these are in its order.
	for _, hook := range contents.PreDeleteHooks[:min(len(contents.PreDeleteHooks), maxHooks)] {
		const longestName = 253
		if max(len(hook.Namespace), len(hook.Kind), len(hook.Name)) <= longestName {
			r.Hooks = append(r.Hooks, hook.Namespace+"/"+hook.Kind+"/"+hook.Name)
			r.FarHooks = r.FarHooks || hook.Namespace != r.Release.Namespace || !slices.Contains(namespacedHookKinds, hook.Kind)
		}
	}
}

// namespacedHookKinds are sure to reach the hooks webhook. Any other kind may be cluster-scoped.
var namespacedHookKinds = []string{"Job", "Pod", "ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding"}

// hasStanding reports whether the user can do any harm to the release. Whoever may write a record in
// its namespace could be running Helm there; a record elsewhere, as Flux keeps them, proves nothing.
func (g *Guard) hasStanding(ctx context.Context, r *request, hold ruling) bool {
	if hold.RecordNamespace == hold.Release.Namespace {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, attributes := range []authorizationv1.ResourceAttributes{
		{Group: "apps", Resource: "deployments", Namespace: hold.Release.Namespace},
		{Group: "apps", Resource: "statefulsets", Namespace: hold.Release.Namespace},
		{Group: "apps", Resource: "daemonsets", Namespace: hold.Release.Namespace},
		{Resource: "services", Namespace: hold.Release.Namespace},
		{Group: crds.Resource.Group, Resource: crds.Resource.Resource},
	} {
		attributes.Verb = "delete"
		if allowed, err := g.may(ctx, r, attributes); allowed || err != nil {
			return true
		}
	}
	return false
}

// conclude makes the verdict binding, where there is a hold to replace, and words the answer.
// inPolicy says that the admission policy may still hold an earlier attempt.
func (g *Guard) conclude(ctx context.Context, r *request, v *verdict.Verdict, hold *ruling, inPolicy bool) answer {
	if hold != nil && !v.Refused() {
		if err := g.pass(ctx, *hold, v.Clears, inPolicy); err != nil {
			// Without its pass the uninstall would be refused halfway, so it is refused whole.
			v.Fail(err)
		}
	}
	g.report(r, "uninstall", v)
	switch {
	case !v.Refused():
		return answer{warnings: v.Idle()}
	case g.Config.Mode == config.Warn:
		return g.wouldRefuse(ctx, r, v)
	}
	var caveat []string
	if hold != nil {
		if err := g.holdFast(ctx, *hold); err != nil {
			slog.Error("a hold is not fully in force", "release", hold.Release.String(), "error", err)
			caveat = []string{"The refusal is not fully in force, so Helm may still delete some objects. " +
				"Bring them back with helm rollback to the current revision, and see lifeguard's log."}
		}
	}
	refusal := refuse("refused to " + v.Action + ": " + v.Summary())
	// Helm hides the refusal itself, but prints warnings.
	refusal.warnings = slices.Concat([]string{names.Product + " refused to " + v.Action + "."}, g.explain(ctx, r, v), caveat)
	return refusal
}

package webhook

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// uninstall is one write by which Helm changes a record to "uninstalling".
type uninstall struct {
	*request
	verdict.Attempt
	after   release.Stored
	subject holds.Subject
	// unreadable is why the record, or its YAML, could not be read.
	unreadable error
	// verdictBy is the deadline of the verdict. What the verdict leaves of its time goes to the holds.
	verdictBy time.Time
}

// A pass that fails must leave time for a hold.
func (u *uninstall) passBy() time.Time { return u.verdictBy.Add(holds.Timeout / 2) }

func (u *uninstall) holdBy() time.Time { return u.verdictBy.Add(holds.Timeout) }

// admitUninstall gives one verdict for a whole attempt on a guarded release. Helm ignores a refusal
// here, so the hold is what stops it.
func (g *Guard) admitUninstall(ctx context.Context, r *request) answer {
	return g.admitRecord(ctx, r, func(*uninstall) bool { return true })
}

// admitOtherUninstall sees the uninstalls of all other releases. The manifest of one may still list an
// operator that another release has taken over, or that has lost Helm's marks.
func (g *Guard) admitOtherUninstall(ctx context.Context, r *request) answer {
	return g.admitRecord(ctx, r, func(u *uninstall) bool {
		return u.unreadable == nil && g.Inventory.Touches(u.subject.Release, u.Contents.Deleted, g.Config)
	})
}

func (g *Guard) admitRecord(ctx context.Context, r *request, concerns func(*uninstall) bool) answer {
	before, after, err := recordsOf(r)
	if err != nil {
		return refuse(err.Error())
	}
	if before.Status() == release.Uninstalling && bytes.Equal(before.Value, after.Value) {
		// Not Helm, but someone who sets the override on a release that is stuck.
		return answer{}
	}
	// One deadline for all that comes before the answer, which leaves time to put a hold in force.
	judging, cancel := context.WithTimeout(ctx, g.Config.VerdictTimeout.Value())
	defer cancel()
	u := g.readUninstall(judging, r, before, after)
	u.verdictBy, _ = judging.Deadline()
	if !concerns(u) || !g.userCanDeleteRelease(judging, r, u.subject) {
		return answer{}
	}
	// Helm cannot have sent a record that does not decode, so no deletes follow it.
	forged := u.Record == nil && errors.Is(u.unreadable, release.ErrCorrupt)
	binding := !isDryRun(r) && g.Config.Mode == config.Enforce && !forged
	switch {
	case u.Continues && binding:
		g.renewPass(ctx, u, g.judgeUninstall(judging, u))
		return answer{}
	case u.Continues:
		return answer{}
	case !binding:
		return g.answerUninstall(ctx, r, g.judgeUninstall(judging, u))
	}
	if refusal, refused := g.refusePostDeleteHook(ctx, u); refused {
		return refusal
	}
	passInUse := g.holds.Begin(ctx, g.expect(u, nil), before.Status() == release.Uninstalling)
	v := g.judgeUninstall(judging, u)
	if passInUse {
		return g.joinPass(ctx, u, v)
	}
	return g.conclude(ctx, u, v)
}

func (g *Guard) judgeUninstall(ctx context.Context, u *uninstall) *verdict.Verdict {
	if u.unreadable != nil {
		return verdict.Unreadable(u.Before, u.unreadable)
	}
	judge := verdict.NewJudge(ctx, g.reader(), g.Config)
	judge.MayDelete = func(ctx context.Context, object release.Object) bool { return g.mayDelete(ctx, u.request, object) }
	return judge.Uninstall(ctx, u.Attempt)
}

func (u *uninstall) pass(v *verdict.Verdict) holds.Pass {
	return holds.Pass{Subject: u.subject, AllowedUIDs: v.Clears, InHook: u.StartsHook, Harmless: len(v.Findings) == 0}
}

// renewPass is for a write of an attempt that was allowed at an earlier one. A hook has run already, so
// no failure may refuse now.
func (g *Guard) renewPass(ctx context.Context, u *uninstall, v *verdict.Verdict) {
	if err := g.holds.Pass(ctx, u.pass(v), u.passBy()); err != nil {
		slog.Warn("could not renew a pass", "release", u.subject.Release.String(), "error", err)
	}
}

// joinPass is for a second attempt while an allowed one is deleting. A hold would stop that one halfway.
func (g *Guard) joinPass(ctx context.Context, u *uninstall, v *verdict.Verdict) answer {
	g.renewPass(ctx, u, v)
	if !v.Refused() {
		return answer{}
	}
	heading := text.Advice{Text: names.Product + " allowed an uninstall of release " + u.subject.Release.String() + " that is still deleting. Since then:"}
	return answer{warnings: append([]text.Advice{heading}, v.Remaining(g.mayList(ctx, u.request))...)}
}

// refusePostDeleteHook stops Helm before 3.10, which goes on to its post-delete hooks after a refusal.
func (g *Guard) refusePostDeleteHook(ctx context.Context, u *uninstall) (_ answer, refused bool) {
	if u.unreadable != nil || !u.Record.StartsHook(release.PostDelete) {
		return answer{}, false
	}
	if all, err := g.holds.Current(ctx); err == nil && !all.AwaitsPurge(u.subject) {
		return answer{}, false
	}
	hold := g.expect(u, nil)
	refusal := refuse(hold.Reason())
	refusal.warnings = g.hold(ctx, u, hold)
	return refusal, true
}

// conclude makes the verdict binding, and words the answer.
func (g *Guard) conclude(ctx context.Context, u *uninstall, v *verdict.Verdict) answer {
	if !v.Refused() {
		if err := g.holds.Pass(ctx, u.pass(v), u.passBy()); err != nil {
			// Without its pass the uninstall would be refused halfway, so it is refused whole.
			v.Fail(err)
		}
	}
	var caveat []text.Advice
	if v.Refused() {
		caveat = g.hold(ctx, u, g.expect(u, v.TakenOverBy))
	}
	result := g.answerUninstall(ctx, u.request, v)
	result.warnings = append(result.warnings, caveat...)
	return result
}

// hold puts a hold in force, and returns a warning if it could not.
func (g *Guard) hold(ctx context.Context, u *uninstall, hold holds.Entry) []text.Advice {
	err := g.holds.Hold(ctx, hold, u.holdBy())
	if err == nil {
		return nil
	}
	slog.Error("a hold is not fully in force", "release", hold.Release.String(), "error", err)
	return []text.Advice{{Text: "The refusal is not fully in force, so Helm may still delete some objects. " +
		"Bring them back with helm rollback to the current revision, and see lifeguard's log."}}
}

func (g *Guard) answerUninstall(ctx context.Context, r *request, v *verdict.Verdict) answer {
	g.report(r, "uninstall", v)
	switch {
	case !v.Refused():
		return answer{warnings: v.Idle()}
	case g.Config.Mode == config.Warn:
		return g.wouldRefuse(ctx, r, v)
	}
	refusal := refuse("refused to " + v.Action + ": " + v.Summary())
	// Helm hides the refusal itself, but prints warnings.
	refusal.warnings = slices.Concat([]text.Advice{{Text: names.Product + " refused to " + v.Action + "."}}, v.Explain(g.mayList(ctx, r)))
	return refusal
}

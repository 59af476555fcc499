package guard

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// uninstall is one write by which Helm changes a record to "uninstalling".
type uninstall struct {
	request *webhook.Request
	helm.Uninstall
	after   helm.Stored
	subject holds.Subject
	// unreadable is why the record, or its YAML, could not be read.
	unreadable error
	// earlier is the pass that a later write of an attempt continues.
	earlier holds.Entry
	// verdictBy is the deadline of the verdict. What the verdict leaves of its time goes to the holds.
	verdictBy time.Time
}

// passBy is the deadline of a pass. One that fails must leave time for a hold.
func (u *uninstall) passBy() time.Time { return u.verdictBy.Add(holds.Timeout / 2) }

func (u *uninstall) holdBy() time.Time { return u.verdictBy.Add(holds.Timeout) }

// stage is where a write stands in its attempt, and so what a verdict on it can do.
type stage int

const (
	// opening is the first write of an attempt. Its verdict becomes a hold or a pass.
	opening stage = iota
	// continuing is a later write of an attempt that was allowed. It renews the pass, and can only warn.
	continuing
	// advisory is a first write that no deletes follow, or that lifeguard only warns of.
	advisory
	// irrelevant is a later write of that sort.
	irrelevant
)

func (u *uninstall) stage(mode config.Mode) stage {
	// Helm cannot have sent a record that does not decode.
	forged := u.Record == nil && errors.Is(u.unreadable, helm.ErrCorrupt)
	binding := mode == config.Enforce && !webhook.IsDryRun(u.request) && !forged
	switch {
	case binding && u.Continues:
		return continuing
	case binding:
		return opening
	case u.Continues:
		return irrelevant
	}
	return advisory
}

// admitUninstall gives one verdict for a whole attempt on a guarded release. Helm ignores a refusal
// here, so the hold is what stops it.
func (g *Guard) admitUninstall(ctx context.Context, r *webhook.Request) webhook.Answer {
	return g.admitRecord(ctx, r, func(context.Context, *uninstall) bool { return true })
}

// admitOtherUninstall sees the uninstalls of all other releases. The manifest of one may still list an
// operator that another release has taken over, or that has lost Helm's marks. And a release that has ceased
// to be an operator may still be under a hold, which only a pass ends.
func (g *Guard) admitOtherUninstall(ctx context.Context, r *webhook.Request) webhook.Answer {
	return g.admitRecord(ctx, r, func(ctx context.Context, u *uninstall) bool {
		if u.unreadable != nil || g.Config.For(u.subject.Release).Ignore {
			return false
		}
		if lineage := g.Tracer.Lineage(); lineage == nil || lineage.MightHarm(u.Contents.Deleted) {
			return true
		}
		entries, _ := g.Holds.Current(ctx) // Without them, a hold runs out by itself.
		return entries.Concern(u.subject)
	})
}

func (g *Guard) admitRecord(ctx context.Context, r *webhook.Request, concernsUs func(context.Context, *uninstall) bool) webhook.Answer {
	before, after, err := recordsOf(r)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	if before.Status() == helm.Uninstalling && bytes.Equal(before.Value, after.Value) {
		// Not Helm, but someone who sets the override on a release that is stuck.
		return webhook.Answer{}
	}
	// One deadline for all that comes before the answer, which leaves time to put a hold in force.
	judging, cancel := context.WithTimeout(ctx, g.Config.VerdictTimeout.Value())
	defer cancel()
	judge := g.newJudge(judging, r)
	judge.Inherited = func(uids []types.UID) string {
		entries, _ := g.Holds.Current(judging) // Without them, the uninstall is judged on its own.
		return entries.Inherited(r.UserInfo.Username, uids)
	}
	judge.MayDelete = func(ctx context.Context, object model.ObjectRef) bool { return g.mayDelete(ctx, r, object) }
	u := g.readUninstall(judging, r, before, after)
	u.verdictBy, _ = judging.Deadline()
	if !concernsUs(judging, u) || !g.userCanDeleteRelease(judging, r, u.subject) {
		return webhook.Answer{}
	}
	stage := u.stage(g.Config.Mode)
	if stage == continuing {
		g.resumeTerms(judging, u)
	}
	giveVerdict := func() *verdict.Verdict {
		if u.unreadable != nil {
			return pipeline.UnreadableUninstall(u.Before, u.unreadable)
		}
		v := judge.Uninstall(judging, u.Uninstall)
		if stage == continuing {
			g.saveLateArrivals(judging, u, v)
		} else {
			g.save(judging, r, v)
		}
		return v
	}
	switch stage {
	case opening:
		return g.open(ctx, u, giveVerdict)
	case advisory:
		return g.answer(ctx, r, byUninstall, giveVerdict())
	case continuing:
		return g.afterHook(ctx, u, giveVerdict())
	case irrelevant:
	}
	return webhook.Answer{}
}

// resumeTerms gives a later write of an attempt the override of its first, which Helm has wiped.
func (g *Guard) resumeTerms(ctx context.Context, u *uninstall) {
	entries, _ := g.Holds.Current(ctx) // Without them, the pass still keeps its terms.
	u.earlier = entries[u.subject.Key()]
	if u.earlier.Override != "" {
		u.Before.Annotations = map[string]string{names.AllowDelete: u.earlier.Override}
	}
}

// open places a pending hold, and turns it into a hold or a pass by the verdict.
func (g *Guard) open(ctx context.Context, u *uninstall, giveVerdict func() *verdict.Verdict) webhook.Answer {
	if g.followsRefusal(ctx, u) {
		hold := g.expect(u, u.subject.Release)
		refusal := webhook.Refuse(hold.Reason())
		refusal.Warnings = g.hold(ctx, u, hold)
		return refusal
	}
	passInUse := g.Holds.Begin(ctx, g.expect(u, u.subject.Release), u.Before.Status() == helm.Uninstalling)
	v := giveVerdict()
	if passInUse {
		return g.joinPass(ctx, u, v)
	}
	if !v.Refused() {
		if err := g.pass(ctx, u, v); err != nil {
			// Without its pass the uninstall would be refused halfway, so it is refused whole.
			v.Fail(verdict.CannotPass, kube.Unobserved(err))
		}
	}
	var caveat []text.Advice
	if v.Refused() {
		caveat = g.hold(ctx, u, g.expectRefused(u, v))
	}
	answer := g.answer(ctx, u.request, byUninstall, v)
	answer.Warnings = append(answer.Warnings, caveat...)
	return answer
}

// followsRefusal reports whether a write starts a post-delete hook of a refused attempt. Helm before
// 3.10 goes on to those.
func (g *Guard) followsRefusal(ctx context.Context, u *uninstall) bool {
	if u.unreadable != nil || !u.Record.StartsHook(helm.PostDelete) {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, u.verdictBy)
	defer cancel()
	entries, err := g.Holds.Current(ctx)
	return err != nil || entries.AwaitsPurge(u.subject)
}

// pass lets Helm delete what was judged and, once the hooks are done, lets controllers delete what goes along.
func (g *Guard) pass(ctx context.Context, u *uninstall, v *verdict.Verdict) error {
	pass := holds.Pass{
		Subject: u.subject, InHook: u.StartsHook, Harmless: len(v.Findings) == 0, Continues: u.Continues,
		KeptUIDs: v.KeptUIDs(), Snapshot: v.Snapshot.Name, Saved: v.Snapshot.Objects,
	}
	if model.AcceptedBy(v.Override.Value) != 0 {
		pass.Override = v.Override.Value
	}
	takesAlong := false
	for _, node := range v.Sorted() {
		if !node.IsWorkload() && node.GroupKind != model.ServiceKind {
			pass.AllowedUIDs = append(pass.AllowedUIDs, node.UID)
		}
		takesAlong = takesAlong || !v.ByName.Has(node.ObjectRef)
	}
	if takesAlong && !u.StartsHook {
		if err := g.Holds.Cascade(ctx, cascadeOf(u.subject.User, u.after.Ref(), v), u.passBy()); err != nil {
			return err
		}
	}
	return g.Holds.Pass(ctx, pass, u.passBy())
}

// renewPass extends the pass of an attempt that was allowed at an earlier write. A hook has run already,
// so no failure may refuse now.
func (g *Guard) renewPass(ctx context.Context, u *uninstall, v *verdict.Verdict) {
	if err := g.pass(ctx, u, v); err != nil {
		slog.Warn("could not renew a pass", "release", u.subject.Release.String(), "error", err)
	}
}

// afterHook lets an allowed attempt go on, and names the dependents that are there after its hooks.
func (g *Guard) afterHook(ctx context.Context, u *uninstall, v *verdict.Verdict) webhook.Answer {
	g.renewPass(ctx, u, v)
	var lines []text.Advice
	if v.Has(model.Present) {
		heading := names.Product + " allowed the uninstall of " + u.subject.Release.Title() + " before its hooks ran. These are left after them:"
		lines = headed(heading, v.Remaining(g.readerOf(ctx, u.request, v)))
	}
	if v.Snapshot.Objects > u.earlier.Saved || v.Snapshot.Name != u.earlier.Snapshot {
		lines = append(lines, v.Snapshot.Lines()...)
	}
	return webhook.Answer{Warnings: append(lines, v.LeftoverNotes()...)}
}

// joinPass allows a second attempt while an allowed one is deleting. A hold would stop that one halfway.
func (g *Guard) joinPass(ctx context.Context, u *uninstall, v *verdict.Verdict) webhook.Answer {
	g.renewPass(ctx, u, v)
	if !v.Refused() {
		return webhook.Answer{}
	}
	heading := names.Product + " allowed an uninstall of " + u.subject.Release.Title() + " that is still deleting. Since then:"
	return webhook.Answer{Warnings: headed(heading, v.Remaining(g.readerOf(ctx, u.request, v)))}
}

// hold puts a hold in force, and returns a warning if it could not.
func (g *Guard) hold(ctx context.Context, u *uninstall, hold holds.Entry) []text.Advice {
	err := g.Holds.Hold(ctx, hold, u.holdBy())
	if err == nil {
		return nil
	}
	slog.Error("a hold is not fully in force", "release", hold.Release.String(), "error", err)
	return []text.Advice{{Text: "The refusal is not fully in force, so Helm may still delete some objects. " +
		"Bring them back with helm rollback to the current revision, and see lifeguard's log."}}
}

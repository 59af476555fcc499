package guard

import (
	"context"
	"log/slog"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// decide is the one path through the guard:
//
//	Before -> verdict -> save -> After -> store, wait for the policy or start to follow -> answer
func (g *Guard) decide(ctx context.Context, c *call) webhook.Answer {
	c.standing = g.standingOf(ctx, c)
	switch {
	case c.standing.Held:
		return g.refuseUnder(ctx, c, c.standing.Hold)
	case c.standing.Continues && !c.binds():
		return webhook.Answer{}
	}

	judging, cancel := context.WithDeadline(ctx, c.budget.JudgeBy)
	defer cancel()
	early := g.startEarlyHold(ctx, c)
	v := g.verdictOn(judging, c, early)
	refusing, causeless := g.judgeCovering(judging, c, v)
	var saved backup.Result
	if refusing == nil {
		saved = g.save(judging, c, v, early)
	}
	early.stop()
	if refusing != nil {
		return g.refuseUnder(ctx, c, *refusing)
	}

	var caveat []text.Advice
	answer, change := removal.After(c.Request, c.standing, g.judgement(ctx, c, v, v.Endangered()))
	if answer == removal.Allow {
		var failure *model.Fact
		if caveat, failure = g.permit(ctx, c, change.Ending(causeless)); failure != nil {
			v.Fail(verdict.CannotPass, *failure)
			answer, change = removal.After(c.Request, c.standing, g.judgement(ctx, c, v, nil))
		}
	}
	if answer == removal.Allow {
		g.follow(ctx, c, v, saved)
	}
	// The hold comes into force while the answer is worded.
	inForce := g.startHold(ctx, c, change)
	worded := g.answer(ctx, c, answer, v)
	worded.Warnings = slices.Concat(worded.Warnings, caveat, <-inForce)
	return worded
}

// standingOf looks a call up in the entries, and drops the passes whose removal has not begun.
func (g *Guard) standingOf(ctx context.Context, c *call) removal.Standing {
	if c.WarnOnly {
		return removal.Before(removal.Entries{}, c.Request)
	}
	reading, cancel := context.WithDeadline(ctx, c.budget.HoldAt)
	defer cancel()
	entries, err := g.Memory.Read(reading)
	if err != nil {
		slog.Warn("going by the holds as last seen", "error", err)
	}
	standing := removal.Before(entries, c.Request)
	standing.Passes = slices.DeleteFunc(standing.Passes, func(pass removal.Pass) bool {
		if !pass.NeedsProof() {
			return false
		}
		proving, cancel := context.WithDeadline(ctx, c.budget.JudgeBy)
		defer cancel()
		live, fact := g.Reader.Node(proving, pass.Proof.Ref(), g.kinds())
		return !pass.IsProven(removal.Sighting{State: fact.State, Ties: live.Ties}, c.User)
	})
	return standing
}

func (g *Guard) verdictOn(ctx context.Context, c *call, early *earlyHold) *verdict.Verdict {
	judge := g.newJudge(ctx)
	judge.Terms = c.standing.Terms(c.Request)
	judge.AwaitsDeletions = c.binds() && judge.Terms.Awaits()
	judge.MayDelete = func(ctx context.Context, object model.ObjectRef) bool { return g.mayDelete(ctx, c.review, object) }
	judge.OnDependent = early.onDependent
	return c.judge(ctx, judge)
}

// judgeCovering judges again the causes of the holds that have a harmless deletion among their parts. It returns a hold
// that still refuses the deletion, or else those that can end.
func (g *Guard) judgeCovering(ctx context.Context, c *call, v *verdict.Verdict) (refusing *removal.Hold, causeless map[string]removal.Hold) {
	if _, relies := c.standing.Earlier(c.Request); relies || c.Operation != removal.Delete || v.Refused() || v.Overridden {
		return nil, nil
	}
	// Argo CD prunes all at once, so the workload may have been refused while this verdict waited.
	covering := g.Memory.Watched().Covering(c.Request)
	for _, hold := range covering {
		if g.newJudge(ctx).StillRefuses(ctx, hold) {
			return &hold, nil
		}
	}
	return nil, covering
}

// judgement adds to a verdict the parts that its refusal would hold.
func (g *Guard) judgement(ctx context.Context, c *call, v *verdict.Verdict, endangered []*model.CRD) removal.Judgement {
	judgement := removal.Judgement{Verdict: v, Kinds: g.kinds()}
	if v.Refused() && c.HoldsParts() && c.MayHold(c.standing) {
		ctx, cancel := context.WithTimeout(ctx, g.Memory.TimeToEnforce())
		defer cancel()
		judgement.Parts = g.newJudge(ctx).Parts(ctx, v.Removal, endangered)
	}
	return judgement
}

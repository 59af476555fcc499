package guard

import (
	"bytes"
	"context"
	"errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// admitUninstall sees a write by which Helm changes a record to "uninstalling". Helm ignores a refusal here, so the
// hold is what stops it. isGuarded says that the release's name is in the registration.
func (g *Guard) admitUninstall(isGuarded bool) webhook.Admit {
	return func(ctx context.Context, review *webhook.Request) webhook.Answer {
		c, ctx, cancel := g.newCall(ctx, review, byUninstall)
		defer cancel()
		before, after, err := recordsOf(review)
		if err != nil {
			return webhook.Refuse(err.Error())
		}
		if before.Status() == helm.Uninstalling && bytes.Equal(before.Value, after.Value) {
			// Not Helm, but someone who sets the override on a release that is stuck.
			return webhook.Answer{}
		}
		attempt, unreadable := g.readUninstall(ctx, c, before, after)
		if !isGuarded && !g.concernsUs(c) || !g.userCanDeleteRelease(ctx, c) {
			return webhook.Answer{}
		}
		c.judge = func(ctx context.Context, judge *pipeline.Judge) *verdict.Verdict {
			if unreadable != nil {
				return pipeline.UnreadableUninstall(before, unreadable)
			}
			attempt.Continues = c.standing.Continues
			return judge.Uninstall(ctx, attempt)
		}
		return g.decide(ctx, c)
	}
}

// readUninstall fills a call in from the record as it is stored and as it is written. The error is why the latter, or its
// YAML, cannot be read.
func (g *Guard) readUninstall(ctx context.Context, c *call, before, after helm.Stored) (helm.Uninstall, error) {
	ctx, cancel := context.WithDeadline(ctx, c.budget.JudgeBy)
	defer cancel()
	c.Operation = removal.Uninstall
	record, contents, err := g.readWrite(ctx, c, after)
	attempt := helm.Uninstall{Before: before, Record: record, Contents: contents}
	if record == nil {
		// Helm cannot have sent a record that does not decode, so no deletes follow it.
		c.Forged = errors.Is(err, helm.ErrCorrupt)
		return attempt, err
	}
	attempt.StartsHook = record.StartsHook(helm.PreDelete)
	c.Attempt, c.StartsHook = record.Info.Deleted, attempt.StartsHook
	c.Objects, c.Hooks = contents.Deleted, hooksAmong(contents, helm.Hook.OnDelete)
	if before.Status() == helm.Uninstalling {
		// A stored record that cannot be read belongs to no attempt.
		_ = g.decoding.do(ctx, before.Namespace, func() error {
			stored, err := helm.Decode(before.Value)
			if err == nil {
				c.StoredAttempt = stored.Info.Deleted
			}
			return err
		})
	}
	return attempt, err
}

// concernsUs reports whether the uninstall of a release that is not guarded needs a verdict. Its manifest may still list
// an operator that another release has taken over, or that has lost Helm's marks. And it may list objects that are on
// hold, which only an allowed removal frees.
func (g *Guard) concernsUs(c *call) bool {
	if c.Unreadable {
		return false
	}
	lineage := g.Shape.Latest()
	mightHarm := !g.Config.For(c.Release).Ignore && (lineage == nil || lineage.MightHarm(c.Objects))
	return mightHarm || g.Memory.Watched().Binds(c.User)
}

package guard

import (
	"context"
	"errors"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// admitUpgrade sees an install, an upgrade or a rollback start. Refusing the new record stops Helm with
// nothing changed.
func (g *Guard) admitUpgrade(ctx context.Context, review *webhook.Request) webhook.Answer {
	c, ctx, cancel := g.newCall(ctx, review, byUpgrade)
	defer cancel()
	stored, err := readRecord(review.Kind.Kind, review.Object.Raw)
	if err != nil {
		return webhook.Answer{}
	}
	upgrade, mightHarm, unjudged := g.readUpgrade(ctx, c, stored)
	c.judge = func(ctx context.Context, judge *pipeline.Judge) *verdict.Verdict {
		if mightHarm && g.userCanDeleteRelease(ctx, c) {
			return judge.Upgrade(ctx, upgrade)
		}
		c.routine = true
		return verdict.New(model.Removal{Change: model.NewChange(c.Release), Action: "upgrade " + c.Release.Title()}, nil)
	}
	answer := g.decide(ctx, c)
	if unjudged != nil {
		answer.Warnings = append(answer.Warnings, text.Advice{Text: names.Product + " could not judge this upgrade, and does not refuse it: " + kube.Cause(unjudged)})
	}
	return answer
}

// readUpgrade fills a call in from a new record. It asks the watches whether the upgrade takes anything from an operator,
// so that an ordinary one lists no object. The error is why that is not known.
func (g *Guard) readUpgrade(ctx context.Context, c *call, stored helm.Stored) (upgrade helm.Upgrade, mightHarm bool, err error) {
	ctx, cancel := context.WithDeadline(ctx, c.budget.JudgeBy)
	defer cancel()
	c.Operation = removal.Upgrade
	record, contents, err := g.readWrite(ctx, c, stored)
	c.Objects = slices.Concat(contents.Deleted, contents.Kept)
	c.Hooks = hooksAmong(contents, func(hook helm.Hook) bool { return !hook.OnlyOnDelete() })
	lineage := g.Shape.Latest()
	switch {
	case stored.Status() == helm.PendingInstall || g.Config.For(c.Release).Ignore:
		return upgrade, false, nil
	case err != nil:
		return upgrade, false, err
	case lineage == nil:
		return upgrade, false, errors.New("it has not read the cluster's operators yet")
	}
	err = g.decoding.do(ctx, stored.Namespace, func() (err error) {
		upgrade, err = record.Upgrade(contents)
		return err
	})
	return upgrade, err == nil && lineage.UpgradeMightHarm(upgrade.Manifest), err
}

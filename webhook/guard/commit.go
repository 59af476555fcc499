package guard

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// startHold submits the hold of a change, if it has one. The channel gives a warning if the hold could not be put in
// force, and nothing once it is.
func (g *Guard) startHold(ctx context.Context, c *call, change removal.Change) <-chan []text.Advice {
	warning := make(chan []text.Advice, 1)
	if change.Hold == nil {
		close(warning)
		return warning
	}
	stored := g.Memory.Submit(change, c.budget.AnswerBy)
	go func() {
		defer close(warning)
		err := stored(ctx)
		if err == nil && !change.Hold.IsEmpty() {
			err = g.Memory.AwaitHolds(ctx)
		}
		if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			slog.Error("a hold is not fully in force", "object", c.Object.Title(), "error", err)
			warning <- []text.Advice{notInForce(c, err)}
		}
	}()
	return warning
}

func notInForce(c *call, err error) text.Advice {
	if c.Operation == removal.Uninstall {
		return text.Advice{Text: "The refusal is not fully in force, so Helm may still delete some objects. " +
			"Bring them back with helm rollback to the current revision. The cause: " + kube.Cause(err)}
	}
	return text.Advice{Text: "The refusal is not fully in force, so the operator's other parts can still be deleted. " +
		"If this request is one of many, apply their source again. The cause: " + kube.Cause(err)}
}

// refuseUnder refuses a request because of an earlier refusal.
func (g *Guard) refuseUnder(ctx context.Context, c *call, hold removal.Hold) webhook.Answer {
	refusal := webhook.Refuse(hold.Reason())
	if c.Operation == removal.Uninstall && c.binds() {
		// The replica that gave the verdict on this attempt may have died before its hold was in force.
		if err := g.Memory.AwaitHolds(ctx); err != nil {
			refusal.Warnings = []text.Advice{notInForce(c, err)}
		}
	}
	return refusal
}

// permit stores the change of an allowed removal, and waits until no hold is in its way. It returns a failure if the
// removal has to be refused after all, because it would otherwise be refused halfway. It returns a warning if that
// may happen all the same.
func (g *Guard) permit(ctx context.Context, c *call, change removal.Change) (warning []text.Advice, failure *model.Fact) {
	if !c.binds() {
		return nil, nil
	}
	mayRefuse := !c.standing.Continues
	if mayRefuse && change.Lifts(g.Memory.Stored()) && time.Until(c.budget.AnswerBy) < g.Memory.TimeToEnforce() {
		return nil, &model.Fact{Reason: "the API server is too slow to lift a hold in time"}
	}
	// A hold that is being written may be stored before this change is.
	lifts := change.Lifts(g.Memory.Watched())
	hasTerms := change.Pass != nil && change.Pass.HasTerms()
	ctx, cancel := context.WithDeadline(ctx, g.permitBy(c, lifts, hasTerms))
	defer cancel()
	err := g.Memory.Submit(change, c.budget.AnswerBy)(ctx)
	if err != nil && mayRefuse && (hasTerms || change.Lifts(g.Memory.Stored())) {
		return nil, new(kube.Unobserved(err))
	}
	if err == nil {
		err = g.Memory.AwaitLifts(ctx)
	}
	if err == nil {
		return nil, nil
	}
	slog.Warn("allowing a removal whose permission is not fully in force", "object", c.Object.Title(), "error", err)
	if !lifts {
		return nil, nil
	}
	return []text.Advice{{Text: "The permission is not fully in force, so an earlier hold may still refuse some requests. " +
		"If it does, run the command again. The cause: " + kube.Cause(err)}}, nil
}

// permitBy is how long an allowed removal waits for its change.
func (g *Guard) permitBy(c *call, lifts, hasTerms bool) time.Time {
	timeToEnforce := g.Memory.TimeToEnforce()
	soon := time.Now().Add(timeToEnforce)
	lastChanceToHold := c.budget.AnswerBy.Add(-timeToEnforce)
	switch {
	case !lifts && !hasTerms:
		// The removal is allowed with or without it.
		return slices.MaxFunc([]time.Time{soon, c.budget.HoldAt}, time.Time.Compare)
	case !lifts && c.MayHold(c.standing) && soon.Before(lastChanceToHold):
		return lastChanceToHold
	}
	return c.budget.AnswerBy
}

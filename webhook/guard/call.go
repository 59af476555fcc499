package guard

import (
	"context"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// call is one request of the API server's, on its way through the guard.
type call struct {
	review *webhook.Request
	by     trigger
	removal.Request
	budget removal.Budget
	// judge gives the verdict.
	judge func(context.Context, *pipeline.Judge) *verdict.Verdict

	// standing is filled in on the path.
	standing removal.Standing
	// routine means that an upgrade takes nothing from any operator, so that there is no verdict to report.
	routine bool
}

// newCall starts the budget of a request. The context that it returns ends only at the budget's AnswerBy: if the API
// server gives up on a call, the remover goes on deleting, so its hold or its pass is needed all the same.
func (g *Guard) newCall(ctx context.Context, review *webhook.Request, by trigger) (*call, context.Context, context.CancelFunc) {
	start := time.Now()
	verdictTimeout := g.Config.VerdictTimeout.Value()
	deadline, found := ctx.Deadline()
	if !found {
		deadline = start.Add(verdictTimeout + removal.Margin)
	}
	c := &call{review: review, by: by, budget: removal.NewBudget(start, deadline, verdictTimeout)}
	c.User, c.Arrived = review.UserInfo.Username, g.Now()
	c.DryRun, c.WarnOnly = webhook.IsDryRun(review), g.Config.Mode == config.Warn
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), c.budget.AnswerBy)
	return c, ctx, cancel
}

// binds reports whether the answer decides what happens.
func (c *call) binds() bool { return !c.DryRun && !c.WarnOnly && !c.Forged }

package guard

import (
	"context"
	"sync"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// earlyHold starts the hold of a call while its verdict goes on: at the first dependent, or at the budget's HoldAt. A
// hold that began only with the refusal would come into force too late on a slow API server.
type earlyHold struct {
	timer *time.Timer
	// place submits the hold of a removal, unless the verdict has ended meanwhile.
	place func(model.Removal, []*model.CRD)

	mu sync.Mutex
	// started means that a dependent has been found, and stopped that the verdict has ended.
	started, stopped bool
}

func (g *Guard) startEarlyHold(ctx context.Context, c *call) *earlyHold {
	early := &earlyHold{}
	early.place = func(r model.Removal, endangered []*model.CRD) {
		if !c.MayHold(c.standing) {
			return
		}
		supposed := verdict.Failed(r, verdict.CannotPass, model.Fact{})
		change := removal.Refusal(c.Request, c.standing, g.judgement(ctx, c, supposed, endangered))
		early.mu.Lock()
		defer early.mu.Unlock()
		if !early.stopped {
			g.startHold(ctx, c, change)
		}
	}
	early.timer = time.AfterFunc(time.Until(c.budget.HoldAt), func() {
		if early.start(false) {
			// Nothing is known yet of what the removal takes along.
			early.place(model.Removal{Change: model.NewChange(), Subject: c.Object}, nil)
		}
	})
	return early
}

// start reports whether a hold is still to be placed. One for a dependent follows one for the time, since it knows more.
func (e *earlyHold) start(forDependent bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	wanted := !e.started && !e.stopped
	e.started = e.started || forDependent
	return wanted
}

func (e *earlyHold) onDependent(r model.Removal, crd *model.CRD) {
	if e.start(true) {
		go e.place(r, []*model.CRD{crd})
	}
}

// stop makes sure that no hold is submitted behind the change that follows from the verdict.
func (e *earlyHold) stop() {
	e.timer.Stop()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopped = true
}

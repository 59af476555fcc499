package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// reconcileConversion decides who converts for a CRD, and makes it so. It returns when to look again.
func (c *Controller) reconcileConversion(ctx context.Context, crd *model.CRD, tracked *crdState) (time.Duration, error) {
	decision, err := c.decide(ctx, crd, tracked.timers)
	if err != nil {
		return 0, err
	}
	tracked.timers = decision.Timers
	switch decision.State {
	case orphan.Unobserved:
		c.enter(tracked, crd, decision.State, decision.Reason)
		return 0, errors.Join(errors.New(decision.Reason), c.refresh(ctx, crd))
	case orphan.Adopted:
		return c.actOnAdopted(ctx, crd, tracked, decision)
	case orphan.Healthy:
		c.backOff.Reset(crd.Name)
	case orphan.BackedOff:
		decision, err = c.backOffFrom(ctx, crd, decision)
	default:
	}
	if err != nil {
		return 0, err
	}
	if decision.Action == orphan.HandBack {
		if err := c.handBack(ctx, crd, decision.Reason); err != nil {
			return 0, err
		}
	}
	c.enter(tracked, crd, decision.State, decision.Reason)
	if decision.Action == orphan.LowerFence {
		err = c.Fence.Lower(ctx, crd.Name)
	}
	return decision.RequeueAfter, err
}

// decide makes the live reads that the decision asks for, until it has all that it needs.
func (c *Controller) decide(ctx context.Context, crd *model.CRD, timers orphan.Timers) (orphan.Decision, error) {
	available, err := c.Fence.Available(ctx)
	if err != nil {
		return orphan.Decision{}, err
	}
	facts := orphan.Facts{
		CRD:            crd,
		Reads:          map[orphan.Read]model.Fact{},
		MayAdopt:       c.Config.Covers(crd.Group),
		Disabled:       !c.Config.Fallback.Enabled,
		FenceAvailable: available,
		Fenced:         c.isFenced(crd.Name),
		BackingOff:     c.backOff.IsInBackOffSinceUpdate(crd.Name, time.Now()),
		Grace:          c.Config.OrphanGrace.Value(),
	}
	for {
		facts.Now = time.Now()
		decision := orphan.Decide(facts, timers)
		switch decision.Needs {
		case orphan.NoRead:
			return decision, nil
		case orphan.ReadService:
			facts.Reads[orphan.ReadService] = c.reader().ConversionService(ctx, crd)
		case orphan.ReadObjects:
			facts.Reads[orphan.ReadObjects] = c.reader().AnyObject(ctx, crd)
		case orphan.ReadOperator:
			facts.Reads[orphan.ReadOperator], _ = c.reader().Operators(ctx, c.Config).Running(ctx, crd)
		}
	}
}

// actOnAdopted adopts a CRD, or keeps its adoption current.
func (c *Controller) actOnAdopted(ctx context.Context, crd *model.CRD, tracked *crdState, decision orphan.Decision) (time.Duration, error) {
	plan := orphan.Plan{Step: orphan.LetDeletionGoOn}
	var err error
	switch {
	case decision.Action == orphan.Refresh:
		err = c.refresh(ctx, crd)
	case crd.Terminating:
		plan, err = c.adoptTerminating(ctx, crd)
	default:
		err = c.adopt(ctx, crd, model.FullyAdopted)
	}
	if err != nil {
		return 0, err
	}
	if plan.Step == orphan.LetDeletionGoOn {
		c.enter(tracked, crd, orphan.Adopted, "lifeguard serves its conversions: "+decision.Reason)
	} else {
		c.enterPaused(tracked, crd, plan.Reason)
	}
	return plan.RequeueAfter, nil
}

// backOffFrom lengthens the back-off if an adoption was just undone, and has the decision wait for its end.
func (c *Controller) backOffFrom(ctx context.Context, crd *model.CRD, decision orphan.Decision) (orphan.Decision, error) {
	if crd.Adoption != nil && crd.Adoption.Overwritten {
		metadata, err := c.Clients.Metadata.Resource(kube.CRDResource).Get(ctx, crd.Name, metav1.GetOptions{})
		if err != nil {
			return decision, fmt.Errorf("reading the writers of %s: %w", crd.Name, err)
		}
		c.backOff.Next(crd.Name, time.Now())
		decision.Reason = fmt.Sprintf("%q rewrote its conversion stanza; not adopting it for %s", adoption.LastWriter(metadata), c.backOff.Get(crd.Name))
	}
	// The back-off does not say how much of it is left.
	decision.RequeueAfter = orphan.Sooner(decision.RequeueAfter, orphan.Recheck)
	return decision, nil
}

package conversion

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
)

const (
	// fenceLingers covers clients that still hold a view after a hand-back.
	fenceLingers = time.Minute
	// recheck is for an operator seen only by its pods, which no cache follows.
	recheck = 15 * time.Second
)

// soonest is the least positive wait.
type soonest time.Duration

func (s *soonest) within(wait time.Duration) {
	if wait > 0 && (*s == 0 || wait < time.Duration(*s)) {
		*s = soonest(wait)
	}
}

// elapsed starts the clock at since if it is not running, and reports whether wait has passed on it.
func (s *soonest) elapsed(since *time.Time, wait time.Duration) bool {
	if since.IsZero() {
		*since = time.Now()
	}
	left := time.Until(since.Add(wait))
	s.within(left)
	return left <= 0
}

// reconcile brings one CRD up to date from live reads. Watches that it starts end with leading.
func (c *Controller) reconcile(ctx, leading context.Context, name string) (time.Duration, error) {
	file := c.open(name)
	if file == nil {
		return 0, nil
	}
	crd, err := c.reader().Get(ctx, name)
	if apierrors.IsNotFound(err) {
		c.enter(file, nil, orphan.Healthy, "")
		file.unwatch()
		file.serviceGone, file.operatorGone = time.Time{}, time.Time{}
		if err = c.Fence.Lower(ctx, name); err == nil {
			c.closeIfQuiet(name, file)
		}
		return 0, err
	}
	if err != nil {
		return 0, err
	}
	if crd.Damage != nil {
		c.enter(file, crd, orphan.Unobserved, crd.Damage.Error())
		return 0, nil
	}
	var again soonest
	if ended, err := c.expireRescue(ctx, crd, file, &again); ended || err != nil {
		// The change of the CRD starts the next round.
		return 0, err
	}
	stanzaErr := c.settleStanza(ctx, crd, file, &again)
	abandoned, releaseErr := c.releaseFinalizers(ctx, crd, file, &again)
	if state := file.state; abandoned || state == orphan.Empty || state == orphan.Adopted {
		c.watch(leading, crd, file)
	} else {
		file.unwatch()
	}
	if err = errors.Join(stanzaErr, releaseErr); err == nil && again == 0 {
		c.closeIfQuiet(name, file)
	}
	return time.Duration(again), err
}

func (c *Controller) reader() crds.Reader {
	return crds.Reader{Clients: c.Clients, Cache: c.Inventory.CRDs}
}

func (c *Controller) settleStanza(ctx context.Context, crd *crds.CRD, file *caseFile, again *soonest) error {
	available, err := c.Fence.Available(ctx)
	if err != nil {
		return err
	}
	state, reason := orphan.Decide(orphan.Observation{
		CRD:            crd,
		Service:        func() observe.Fact { return orphan.Service(ctx, c.Clients, crd) },
		Objects:        func() observe.Fact { return orphan.Objects(ctx, c.Clients, crd) },
		Operator:       func() observe.Fact { return orphan.Operator(ctx, c.Clients, crd) },
		FenceAvailable: available && c.Config.Covers(crd.Group),
		GraceOver:      func() bool { return again.elapsed(&file.serviceGone, c.Config.OrphanGrace.Value()) },
		BackingOff:     time.Now().Before(file.backOffUntil),
	})
	switch state {
	case orphan.Unobserved:
		c.enter(file, crd, state, reason)
		return errors.Join(errors.New(reason), c.refresh(ctx, crd))
	case orphan.Adopted:
		blocked, err := c.adopt(ctx, crd)
		if err != nil {
			return err
		}
		file.handedBack = time.Time{}
		if blocked != nil {
			again.within(blocked.recheck)
			c.pause(file, crd, blocked.reason)
			return nil
		}
		c.enter(file, crd, state, "lifeguard serves its conversions: "+reason)
		return nil
	case orphan.Healthy:
		file.serviceGone, file.backOff, file.backOffUntil = time.Time{}, 0, time.Time{}
	case orphan.OperatorRunning:
		again.within(recheck)
	case orphan.Contested:
		if crd.Overwritten {
			if reason, err = c.backOff(ctx, crd, file); err != nil {
				return err
			}
		}
		again.within(time.Until(file.backOffUntil))
	default:
	}
	if crd.Adoption != nil || crd.Owned {
		c.warnOfViews(ctx, crd)
		if err := stanza.HandBack(ctx, c.Clients.CRDs, crd.Name); err != nil {
			return err
		}
		file.handedBack = time.Time{}
		c.report(crd, corev1.EventTypeNormal, "HandedBack", "its conversion stanza is its owner's again: "+reason)
	}
	c.enter(file, crd, state, reason)
	lingers := fenceLingers
	if !available {
		lingers = stanza.FencedAfterHandBack
	}
	if c.isFenced(crd.Name) && again.elapsed(&file.handedBack, lingers) {
		return c.Fence.Lower(ctx, crd.Name)
	}
	return nil
}

// backOff doubles the wait each time, because each round of a fight ends all watches of the CRD.
func (c *Controller) backOff(ctx context.Context, crd *crds.CRD, file *caseFile) (reason string, err error) {
	meta, err := c.Clients.Metadata.Resource(crds.Resource).Get(ctx, crd.Name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading the writers of %s: %w", crd.Name, err)
	}
	file.backOff = min(max(2*file.backOff, time.Minute), time.Hour)
	file.backOffUntil = time.Now().Add(file.backOff)
	return fmt.Sprintf("%q rewrote its conversion stanza; not adopting it for %s", stanza.LastWriter(meta), file.backOff), nil
}

// pause enters DeletionPaused, and reports each new reason for it.
func (c *Controller) pause(file *caseFile, crd *crds.CRD, reason string) {
	if file.state == orphan.DeletionPaused && reason != file.pausedFor {
		c.report(crd, corev1.EventTypeWarning, string(orphan.DeletionPaused), reason)
	}
	file.pausedFor = reason
	c.enter(file, crd, orphan.DeletionPaused, reason)
}

// enter records a state and, if it is new, reports it.
func (c *Controller) enter(file *caseFile, crd *crds.CRD, state orphan.State, reason string) {
	c.mu.Lock()
	changed := file.state != state
	file.state = state
	c.mu.Unlock()
	if !changed {
		return
	}
	c.triage.Poke("")
	if crd != nil {
		kind := corev1.EventTypeWarning
		if state == orphan.Healthy || state == orphan.Empty {
			kind = corev1.EventTypeNormal
		}
		c.report(crd, kind, string(state), reason)
	}
}

func (c *Controller) report(crd *crds.CRD, kind, reason, message string) {
	slog.Info("CRD event", "crd", crd.Name, "reason", reason, "message", message)
	c.Events.Event(&corev1.ObjectReference{
		APIVersion: crds.Resource.GroupVersion().String(), Kind: "CustomResourceDefinition", Name: crd.Name, UID: crd.UID,
	}, kind, reason, message)
}

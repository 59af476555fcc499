package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// finalizersOutcome is how one look at a CRD's safe finalizers ended.
type finalizersOutcome struct {
	operatorGone bool
	requeueAfter time.Duration
}

func (c *Controller) hasSafeFinalizers(crd *model.CRD) bool {
	return c.Config.Fallback.Enabled && len(c.Config.SafeFinalizersOf(crd.Name)) > 0 && crd.Established && c.Config.Covers(crd.Group)
}

// reconcileFinalizers removes the safe finalizers from objects that are being deleted, once the
// operator has been gone for the grace period.
func (c *Controller) reconcileFinalizers(ctx context.Context, crd *model.CRD, tracked *crdState) (finalizersOutcome, error) {
	var outcome finalizersOutcome
	if !c.hasSafeFinalizers(crd) {
		return outcome, nil
	}
	finalizing := c.reader().Operators(ctx, c.Config).Finalizing(ctx, crd, c.reader().Service)
	switch finalizing.State {
	case model.Unobserved:
		return outcome, fmt.Errorf("looking for the operator of %s: %s", crd.Name, finalizing.Reason)
	case model.Present:
		tracked.operatorGone = orphan.Timer{}
		if c.needsAttention(tracked) {
			outcome.requeueAfter = orphan.Recheck
		}
		return outcome, nil
	case model.Absent:
	}
	now := time.Now()
	tracked.operatorGone = tracked.operatorGone.Started(now)
	outcome.operatorGone = true
	outcome.requeueAfter = tracked.operatorGone.Left(c.Config.OrphanGrace.Value(), now)
	if outcome.requeueAfter > 0 {
		return outcome, nil
	}
	// Read again: this round may have adopted it, and views are believed by their adoption.
	crd, err := c.reader().CRD(ctx, crd.Name)
	if err != nil || crd.AdoptionMode() == model.Paused {
		return outcome, err
	}
	round := &removalRound{Controller: c, client: objects.Client{Clients: c.Clients, CRD: crd}, safe: c.Config.SafeFinalizersOf(crd.Name)}
	err = round.run(ctx)
	round.reportTo(tracked)
	if round.keptFor != "" {
		outcome.requeueAfter = orphan.Recheck
	}
	return outcome, err
}

// removalRound is one round of removing a CRD's safe finalizers.
type removalRound struct {
	*Controller
	client objects.Client
	safe   []string

	freed int
	// keptFor says why some object keeps its finalizer.
	keptFor string
	// failures are those of single objects, which stop no other.
	failures []error
}

func (r *removalRound) run(ctx context.Context) error {
	stuck, err := r.listStuck(ctx)
	if err != nil || len(stuck) == 0 {
		return err
	}
	suspects, err := r.suspects(ctx)
	if err != nil {
		return err
	}
	// The server cannot detach what an object owns, and a volume may be the last copy of its data.
	claims := sync.OnceValue(func() *impact.ClaimOwners { return r.reader().ClaimOwners(ctx) })
	batch := backup.NewBatch(func(all []*objects.Packed) error { return r.saveAndFree(ctx, all) })
	for _, object := range stuck {
		objection := orphan.SuspectObjection(suspects, object.Namespace, object.Name)
		if objection == "" {
			objection = orphan.ClaimObjection(claims().Of(object))
		}
		if objection != "" {
			r.keptFor = objection
		} else if err := r.add(ctx, batch, object); err != nil {
			return err
		}
	}
	err = batch.Flush()
	return errors.Join(append(r.failures, err)...)
}

// listStuck returns the names and UIDs of the objects that wait for a safe finalizer.
func (r *removalRound) listStuck(ctx context.Context) ([]model.Object, error) {
	var stuck []model.Object
	keep := func(object model.Object) {
		if orphan.IsStuck(object, r.safe) {
			stuck = append(stuck, model.Object{Namespace: object.Namespace, Name: object.Name, Ties: model.Ties{UID: object.UID}})
		}
	}
	_, err := r.reader().EachObject(ctx, r.client.CRD, metav1.NamespaceAll, keep, func() bool { return false })
	return stuck, err
}

func (r *removalRound) suspects(ctx context.Context) ([]operator.Suspect, error) {
	return r.reader().Operators(ctx, r.Config).Suspects(ctx, r.client.CRD, r.Endpoint().Namespace)
}

// add reads an object's original into the batch.
func (r *removalRound) add(ctx context.Context, batch *backup.Batch, listed model.Object) error {
	original, err := r.client.Read(ctx, r.client.CRD.Readable(), listed.Namespace, listed.Name)
	if err == nil && original.GetUID() == listed.UID {
		return batch.Add(original)
	}
	r.failures = append(r.failures, kube.IgnoreNotFound(err))
	return ctx.Err()
}

// saveAndFree saves a batch, and removes the finalizers of those objects that are saved.
func (r *removalRound) saveAndFree(ctx context.Context, batch []*objects.Packed) error {
	crd := r.client.CRD
	operation := backup.Operation{Name: backup.NewName(string(crd.UID)), User: names.Product, Reason: "remove safe finalizers from objects of " + crd.Name}
	saved, err := r.Saver.Append(ctx, operation, crd.Name, batch)
	r.failures = append(r.failures, err)
	// A round can take minutes, in which the operator may have come back.
	suspects, err := r.suspects(ctx)
	if err != nil {
		return err
	}
	for _, original := range saved {
		if objection := orphan.SuspectObjection(suspects, original.GetNamespace(), original.GetName()); objection != "" {
			r.keptFor = objection
			continue
		}
		if err := r.client.RemoveFinalizers(ctx, original, r.safe, nil); err != nil {
			// A validation error can quote the object's content, and this one is logged.
			r.failures = append(r.failures, fmt.Errorf("freeing %s: %s", objects.Name(original), kube.PublicCause(err)))
			continue
		}
		r.freed++
	}
	return nil
}

// reportTo makes Events of what the round did, and of a new reason for what it left.
func (r *removalRound) reportTo(tracked *crdState) {
	crd := r.client.CRD
	if r.freed > 0 {
		r.Metrics.FinalizersReleased.Add(float64(r.freed))
		r.report(crd, corev1.EventTypeNormal, "FinalizersReleased", "saved and released "+text.Count(r.freed, "object")+"; see kubectl lifeguard restore")
	}
	if r.keptFor != "" && r.keptFor != tracked.finalizersKeptFor {
		r.report(crd, corev1.EventTypeWarning, "FinalizersKept", r.keptFor+"; see kubectl lifeguard rescue")
	}
	tracked.finalizersKeptFor = r.keptFor
}

package controller

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// adoptTerminating carries out the steps for a Terminating CRD, and returns the last.
func (c *Controller) adoptTerminating(ctx context.Context, crd *model.CRD) (orphan.Plan, error) {
	known := orphan.Terminating{CRD: crd}
	for {
		plan := orphan.DecideTerminating(known)
		switch plan.Step {
		case orphan.ReadClaims:
			known.Claims = new(c.reader().ClaimOwners(ctx).OfKind(crd))
		case orphan.SaveObjects:
			saving, err := c.trySaving(ctx, crd)
			if err != nil {
				return plan, errors.Join(err, c.refresh(ctx, crd))
			}
			known.Saving = saving
		case orphan.LetDeletionGoOn:
			return plan, c.adopt(ctx, crd, model.FullyAdopted)
		case orphan.AdoptPaused:
			return plan, c.adopt(ctx, crd, model.Paused)
		case orphan.Wait:
			return plan, c.refresh(ctx, crd)
		}
	}
}

// trySaving saves every object of a CRD. It returns an error only for a failure that may pass by itself.
func (c *Controller) trySaving(ctx context.Context, crd *model.CRD) (orphan.Saving, error) {
	if !crd.Established {
		return orphan.AllSaved, nil
	}
	err := c.saveAll(ctx, crd)
	switch {
	case err == nil:
		return orphan.AllSaved, nil
	case errors.Is(err, backup.ErrTooLarge) || errors.Is(err, objects.ErrOutOfReach):
		return orphan.TooLarge, nil
	case len(crd.Served) == 0 || kube.IsConversionFailure(err):
		return orphan.Unreadable, nil
	}
	return orphan.NotTried, fmt.Errorf("saving the objects of %s: %w", crd.Name, err)
}

// saveAll saves what no snapshot of the same removal has yet.
func (c *Controller) saveAll(ctx context.Context, crd *model.CRD) error {
	return c.Saver.Save(ctx, backup.Job{
		Operation: backup.Operation{User: names.Product, Reason: "let the deletion of CRD " + crd.Name + " finish"},
		Items:     []backup.Item{{CRD: crd, Whole: true, Most: model.MustBeSaved, Need: func(metav1.Object) model.Need { return model.MustBeSaved }}},
	}).Failed
}

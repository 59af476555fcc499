package controller

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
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

// saveAll reads through a version in which all objects can be read.
func (c *Controller) saveAll(ctx context.Context, crd *model.CRD) error {
	var readable schema.GroupVersionResource
	err := kube.InAnyVersion(crd, func(resource schema.GroupVersionResource) error {
		readable = resource
		return c.Clients.MetadataOf(resource, metav1.NamespaceAll).Each(ctx, func(*metav1.PartialObjectMetadata) {})
	})
	if err != nil {
		return err
	}
	client := objects.Client{Dynamic: c.Clients.Dynamic, CRD: crd}
	batch := backup.NewBatch(func(all []*objects.Object) error {
		_, err := c.Snapshots.Save(ctx, crd.Name, all)
		return err
	})
	var failure error
	save := func(object *objects.Object) {
		if failure == nil {
			object, failure = client.Original(ctx, object)
		}
		if failure == nil {
			failure = batch.Add(object)
		}
	}
	_, err = client.Source(readable).Until(ctx, save, func() bool { return failure != nil })
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	return batch.Flush()
}

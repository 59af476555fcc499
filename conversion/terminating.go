package conversion

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
)

// retrySaving is the wait after an object was found that cannot be saved. Each try reads all of them.
const retrySaving = 10 * time.Minute

// obstacle is why the deletion of a CRD must not go on, and when to look again.
type obstacle struct {
	reason  string
	recheck time.Duration
}

// adoptTerminating adopts a CRD whose deletion goes on, and takes every object, as soon as they convert
// to the storage version. Until all are saved it adopts at most with that conversion paused.
func (c *Controller) adoptTerminating(ctx context.Context, crd *crds.CRD) (*obstacle, error) {
	if crd.AllowDelete == dependents.OverrideEraseUnsaved {
		return nil, c.take(ctx, crd, stanza.Full)
	}
	if found := c.obstacleBeforeSaving(ctx, crd); found != nil {
		if crd.Adoption == nil && crd.AdoptionRequested() {
			return found, c.take(ctx, crd, stanza.Paused)
		}
		return found, c.refresh(ctx, crd)
	}
	err := c.saveAll(ctx, crd)
	unconverted := observe.IsConversionFailure(err)
	switch {
	case err == nil:
		return nil, c.take(ctx, crd, stanza.Full)
	case errors.Is(err, snapshot.ErrTooLarge) || errors.Is(err, objects.ErrOutOfReach):
		return &obstacle{"an object is too large for a snapshot; save and free them all with kubectl lifeguard rescue", retrySaving}, c.refresh(ctx, crd)
	case len(crd.Served) == 0 || unconverted && !crd.ServesBesideStorage():
		return &obstacle{"its objects cannot be read in any served version, so they cannot be saved; see kubectl lifeguard doctor", retrySaving}, c.refresh(ctx, crd)
	case unconverted && crd.Adoption == nil:
		return &obstacle{"converting to its other versions first, to save its objects", time.Second}, c.take(ctx, crd, stanza.Paused)
	}
	return nil, errors.Join(fmt.Errorf("saving the objects of %s: %w", crd.Name, err), c.refresh(ctx, crd))
}

func (c *Controller) obstacleBeforeSaving(ctx context.Context, crd *crds.CRD) *obstacle {
	if crd.Rescue != "" {
		return &obstacle{"kubectl lifeguard rescue is saving its objects", recheck}
	}
	switch claim := owned.ReadClaimOwners(ctx, c.reader()).OfKind(crd); claim.State {
	case observe.Present:
		return &obstacle{"volume claims would go with its objects, such as " + claim.Reason + "; kubectl lifeguard rescue keeps them", recheck}
	case observe.Unobserved:
		return &obstacle{"cannot tell whether its objects own volume claims: " + claim.Reason, recheck}
	default:
		return nil
	}
}

// saveAll saves every object of a CRD, through a version in which all of them can be read.
func (c *Controller) saveAll(ctx context.Context, crd *crds.CRD) error {
	if !crd.Established {
		return nil
	}
	var readable schema.GroupVersionResource
	err := crd.InAnyVersion(func(resource schema.GroupVersionResource) error {
		readable = resource
		return c.Clients.MetadataOf(resource, metav1.NamespaceAll).Each(ctx, func(*metav1.PartialObjectMetadata) {})
	})
	if err != nil {
		return err
	}
	client := objects.Client{Dynamic: c.Clients.Dynamic, CRD: crd}
	batch := snapshot.NewBatch(func(all []*objects.Object) error {
		_, err := c.Snapshots.Save(ctx, crd.Name, all)
		return err
	})
	var failure error
	_, err = client.Source(readable).Until(ctx, func(object *objects.Object) {
		if failure != nil {
			return
		}
		if object, failure = client.Original(ctx, object); failure == nil {
			failure = batch.Add(object)
		}
	}, func() bool { return failure != nil })
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	return batch.Flush()
}

package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// reconcile brings one CRD up to date from live reads. Watches that it starts end with leading.
func (c *Controller) reconcile(ctx, leading context.Context, name string) (time.Duration, error) {
	tracked := c.takeUp(name)
	if tracked == nil {
		return 0, nil
	}
	crd, err := c.reader().CRD(ctx, name)
	switch {
	case apierrors.IsNotFound(err):
		return 0, c.cleanUpAfter(ctx, name, tracked)
	case err != nil:
		return 0, err
	case crd.AdoptionErr != nil:
		c.enter(tracked, crd, orphan.Unobserved, crd.AdoptionErr.Error())
		return 0, nil
	}
	tracked.rescue = tracked.rescue.Seeing(crd.Rescue, time.Now())
	rescueLeft, rescueExpired := tracked.rescue.Left(time.Now())
	if rescueExpired {
		// This changes the CRD, which starts the next round.
		return 0, c.endRescue(ctx, crd)
	}

	conversionWait, conversionErr := c.reconcileConversion(ctx, crd, tracked)
	finalizers, finalizersErr := c.reconcileFinalizers(ctx, crd, tracked)
	if finalizers.operatorGone || tracked.state == orphan.NoObjects || tracked.state == orphan.Adopted {
		c.watchObjects(leading, crd, &tracked.watch)
	} else {
		tracked.watch.stop()
	}
	requeueAfter := orphan.Sooner(rescueLeft, orphan.Sooner(conversionWait, finalizers.requeueAfter))
	err = errors.Join(conversionErr, finalizersErr)
	if err == nil && requeueAfter == 0 {
		c.forgetIfHealthy(name, tracked)
	}
	return requeueAfter, err
}

// cleanUpAfter lowers the fence of a CRD that is gone. A new one of the same name starts afresh.
func (c *Controller) cleanUpAfter(ctx context.Context, name string, tracked *crdState) error {
	c.setState(tracked, orphan.Healthy)
	tracked.watch.stop()
	tracked.timers = orphan.Timers{}
	tracked.operatorGone = orphan.Timer{}
	if err := c.Fence.Lower(ctx, name); err != nil {
		return err
	}
	c.forgetIfHealthy(name, tracked)
	return nil
}

// endRescue removes the annotation of a rescue that has stopped renewing it.
func (c *Controller) endRescue(ctx context.Context, crd *model.CRD) error {
	_, err := kube.Edit(ctx, c.Clients.CRDs, crd.Name, func(live *apiextensionsv1.CustomResourceDefinition) error {
		if live.Annotations[names.Rescue] == crd.Rescue {
			delete(live.Annotations, names.Rescue)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("ending an abandoned rescue of %s: %w", crd.Name, err)
	}
	return nil
}

package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

var errChanged = errors.New("it changed since it was observed")

// adopt raises the fence, then takes the conversion stanza. Each step can be repeated after a crash.
func (c *Controller) adopt(ctx context.Context, crd *model.CRD, mode model.AdoptionMode) error {
	endpoint := c.Endpoint()
	if len(endpoint.CABundle) == 0 {
		return errors.New("there is no certificate yet")
	}
	if err := c.Fence.Raise(ctx, crd.Name); err != nil {
		return err
	}
	_, err := kube.Edit(ctx, c.Clients.CRDs, crd.Name, func(live *apiextensionsv1.CustomResourceDefinition) error {
		if !crd.SameState(cluster.Summarise(live)) {
			return errChanged
		}
		return adoption.Adopt(live, endpoint, mode)
	})
	if err != nil {
		return fmt.Errorf("adopting %s: %w", crd.Name, err)
	}
	return kube.DropManagedFields[*apiextensionsv1.CustomResourceDefinition](ctx, c.Clients.CRDs, crd.Name)
}

// refresh keeps the fence and the CA of an adoption current, if there is one.
func (c *Controller) refresh(ctx context.Context, crd *model.CRD) error {
	if crd.Adoption == nil {
		return nil
	}
	endpoint := c.Endpoint()
	reachesUs := bytes.Equal(crd.Adoption.CABundle, endpoint.CABundle) && crd.Adoption.Port == endpoint.Port
	if reachesUs && c.isFenced(crd.Name) && !crd.HasOurManagedFields {
		return nil
	}
	return c.adopt(ctx, crd, crd.Adoption.Mode)
}

func (c *Controller) handBack(ctx context.Context, crd *model.CRD, reason string) error {
	c.warnOfViews(ctx, crd)
	if err := adoption.HandBack(ctx, c.Clients.CRDs, crd.Name); err != nil {
		return err
	}
	c.report(crd, corev1.EventTypeNormal, "HandedBack", "its conversion stanza is its owner's again: "+reason)
	return nil
}

// warnOfViews reports objects that the operator may find stored as views. It looks only briefly, because
// an operator that is coming back must not wait for it.
func (c *Controller) warnOfViews(ctx context.Context, crd *model.CRD) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if views, _ := c.reader().StoredViews(ctx, crd); len(views) > 0 {
		message := text.Count(len(views), "object") + " being deleted may be stored as a view; see kubectl lifeguard doctor"
		c.report(crd, corev1.EventTypeWarning, "StoredViews", message)
	}
}

func (c *Controller) isFenced(name string) bool {
	fence, _ := c.Inventory.Fence.Get(names.Fence)
	return slices.Contains(adoption.Fenced(fence), name)
}

package conversion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/fencing"
	"github.com/crd-lifeguard/crd-lifeguard/internal/handback"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

var errChanged = errors.New("it changed since it was observed")

// adopt raises the fence, then takes the stanza. Each step can be repeated after a crash.
func (c *Controller) adopt(ctx context.Context, crd *crds.CRD) (*obstacle, error) {
	switch {
	case crd.Adoption.Mode() == stanza.Full:
		return nil, c.refresh(ctx, crd)
	case crd.Terminating:
		return c.adoptTerminating(ctx, crd)
	}
	return nil, c.take(ctx, crd, stanza.Full)
}

// refresh keeps an adopted CRD's fence and CA current.
func (c *Controller) refresh(ctx context.Context, crd *crds.CRD) error {
	if crd.Adoption == nil {
		return nil
	}
	if endpoint := c.Endpoint(); !crd.Owned && c.isFenced(crd.Name) &&
		slices.Equal(crd.Adoption.Written.CABundle, endpoint.CABundle) && *crd.Adoption.Written.Service.Port == endpoint.Port {
		return nil
	}
	return c.take(ctx, crd, crd.Adoption.Mode())
}

func (c *Controller) take(ctx context.Context, crd *crds.CRD, mode stanza.Mode) error {
	endpoint := c.Endpoint()
	if len(endpoint.CABundle) == 0 {
		return errors.New("there is no certificate yet")
	}
	if err := c.Fence.Raise(ctx, crd.Name); err != nil {
		return err
	}
	_, err := kube.Edit(ctx, c.Clients.CRDs, crd.Name, func(live *apiextensionsv1.CustomResourceDefinition) error {
		if !crd.SameState(crds.Summarise(live)) {
			return errChanged
		}
		return stanza.Take(live, endpoint, mode)
	})
	if err != nil {
		return fmt.Errorf("adopting %s: %w", crd.Name, err)
	}
	return kube.DropManagedFields[*apiextensionsv1.CustomResourceDefinition](ctx, c.Clients.CRDs, crd.Name)
}

// warnOfViews is brief, because the operator that is coming back must not wait for it.
func (c *Controller) warnOfViews(ctx context.Context, crd *crds.CRD) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if views, _ := handback.StoredViews(ctx, c.Clients, crd); len(views) > 0 {
		c.report(crd, corev1.EventTypeWarning, "StoredViews", text.Count(len(views), "object")+" being deleted may be stored as a view; see kubectl lifeguard doctor")
	}
}

func (c *Controller) isFenced(name string) bool {
	registration, found := c.Inventory.Fence.Get(names.Fence)
	return found && slices.Contains(fencing.Covered(registration), name)
}

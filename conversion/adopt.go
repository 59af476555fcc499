package conversion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/fencing"
	"github.com/crd-lifeguard/crd-lifeguard/internal/handback"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

var errChanged = errors.New("it changed since it was observed")

// adopt raises the fence, then takes the stanza. Each step can be repeated after a crash.
func (c *Controller) adopt(ctx context.Context, crd *crds.CRD) error {
	if crd.Adoption != nil {
		return c.refresh(ctx, crd)
	}
	if crd.Terminating {
		if err := c.saveReadable(ctx, crd); err != nil {
			return err
		}
	}
	return c.take(ctx, crd)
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
	return c.take(ctx, crd)
}

func (c *Controller) take(ctx context.Context, crd *crds.CRD) error {
	endpoint := c.Endpoint()
	if len(endpoint.CABundle) == 0 {
		return errors.New("there is no certificate yet")
	}
	if err := c.Fence.Raise(ctx, crd.Name); err != nil {
		return err
	}
	_, err := kube.Edit(ctx, c.Clients.CRDs, crd.Name, func(live *apiextensionsv1.CustomResourceDefinition) error {
		if live.ResourceVersion != crd.ResourceVersion {
			return errChanged
		}
		return stanza.Take(live, endpoint)
	})
	if err != nil {
		return fmt.Errorf("adopting %s: %w", crd.Name, err)
	}
	return stanza.Disown(ctx, c.Clients.CRDs, crd.Name)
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

// saveReadable saves a Terminating CRD's objects, which the API server goes on to delete once they
// convert. Until then an object can be read only in the version that it is stored in, and a list ends
// at the first that is not.
func (c *Controller) saveReadable(ctx context.Context, crd *crds.CRD) error {
	client := objects.Client{Dynamic: c.Clients.Dynamic, CRD: crd}
	seen := sets.New[types.UID]()
	for _, version := range append([]string{crd.Storage}, crd.Stored...) {
		if !slices.Contains(crd.Served, version) {
			continue
		}
		var saveErr error
		listErr := inBatches(ctx, client.Source(crd.At(version)), func(batch []*objects.Object) {
			batch = slices.DeleteFunc(batch, func(object *objects.Object) bool { return seen.Has(object.GetUID()) })
			saved, err := c.Snapshots.Save(ctx, crd.Name, batch)
			for _, object := range saved {
				seen.Insert(object.GetUID())
			}
			saveErr = errors.Join(saveErr, err)
		})
		if errors.Is(saveErr, snapshot.ErrTooLarge) {
			c.report(crd, corev1.EventTypeWarning, "NotSaved", "an object is too large for a snapshot; save it with kubectl lifeguard rescue")
		}
		if saveErr != nil || listErr == nil {
			return saveErr
		}
		if !observe.IsConversionFailure(listErr) {
			return fmt.Errorf("reading the objects of %s: %w", crd.Name, listErr)
		}
	}
	c.report(crd, corev1.EventTypeWarning, "NotSaved",
		fmt.Sprintf("saved %d objects before its deletion goes on; the others cannot be read without conversion", len(seen)))
	return nil
}

// inBatches bounds memory by handing over a live list a part at a time.
func inBatches(ctx context.Context, source kube.Source[*objects.Object], use func([]*objects.Object)) error {
	const size = 200
	var batch []*objects.Object
	err := source.Each(ctx, func(object *objects.Object) {
		if batch = append(batch, object); len(batch) == size {
			use(batch)
			batch = nil
		}
	})
	use(batch)
	return err
}

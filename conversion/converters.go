package conversion

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// loadTimeout is as long as the API server waits for a conversion.
const loadTimeout = 30 * time.Second

// Converters compiles a CRD's schemas when they are first needed, and forgets them when it changes.
type Converters struct {
	clients   *kube.Clients
	cache     *kube.Cache[*model.CRD]
	loads     singleflight.Group
	loaded    sync.Map // CRD name to *compiled
	handBacks handBacks
}

type compiled struct {
	*view.Converter
	// resourceVersion is the CRD's. seen is the one that the cache held just before, which may be older.
	resourceVersion, seen string
}

// NewConverters makes an empty set.
func NewConverters(clients *kube.Clients, cache *kube.Cache[*model.CRD]) *Converters {
	c := &Converters{clients: clients, cache: cache, handBacks: handBacks{last: map[string]lastAdoption{}}}
	changed := func(name string) {
		c.loaded.Delete(name)
		crd, _ := cache.Get(name)
		c.handBacks.observe(name, crd, time.Now())
	}
	cache.OnChange(changed)
	for _, crd := range cache.All() {
		changed(crd.Name)
	}
	return c
}

// RecentAdoption returns the ID of an adoption for which some replica may still convert, or "".
func (c *Converters) RecentAdoption(name string) string { return c.handBacks.fenced(name, time.Now()) }

// For returns the converter for an adoption of a CRD, which knows the desired version.
func (c *Converters) For(ctx context.Context, name, adoption, desired string) (*view.Converter, error) {
	if c.handBacks.over(name, adoption, time.Now()) {
		return nil, fmt.Errorf("%s was handed back, and this API server has yet to notice", name)
	}
	if found, ok := c.loaded.Load(name); ok {
		if current := found.(*compiled); current.seen == c.cachedVersion(name) && current.Knows(desired) {
			return current.Converter, nil
		}
	}
	converter, err := c.load(ctx, name)
	if err == nil && !converter.Knows(desired) {
		return nil, fmt.Errorf("%s has no version %q", name, desired)
	}
	return converter, err
}

// Current returns the converter of a CRD that was just read live.
func (c *Converters) Current(ctx context.Context, crd *model.CRD) (*view.Converter, error) {
	if found, ok := c.loaded.Load(crd.Name); ok && found.(*compiled).resourceVersion == crd.ResourceVersion {
		return found.(*compiled).Converter, nil
	}
	return c.load(ctx, crd.Name)
}

func (c *Converters) cachedVersion(name string) string {
	if crd, found := c.cache.Get(name); found {
		return crd.ResourceVersion
	}
	return ""
}

func (c *Converters) load(ctx context.Context, name string) (*view.Converter, error) {
	converter, err, _ := c.loads.Do(name, func() (any, error) {
		// Other reviews wait for this read too, so the first caller's end must not end it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
		defer cancel()
		seen := c.cachedVersion(name)
		crd, err := c.clients.CRDs.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return (*view.Converter)(nil), fmt.Errorf("reading the schemas of %s: %w", name, err)
		}
		converter := view.NewConverter(crd)
		c.loaded.Store(name, &compiled{Converter: converter, resourceVersion: crd.ResourceVersion, seen: seen})
		return converter, nil
	})
	return converter.(*view.Converter), err
}

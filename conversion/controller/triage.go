package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// cacheFingerprint is what the caches say of a CRD that needs attention. A change of it starts live
// reads. The zero value is that of a CRD that needs none.
type cacheFingerprint struct {
	resourceVersion string
	serviceMissing  bool
	// operated means that a workload runs its operator, and groupServed that some conversion Service
	// of its API group exists.
	operated       bool
	groupServed    bool
	fenced         bool
	fenceAvailable bool
	caBundle       string
	// urgent means that something is to be done without waiting for orphanGrace.
	urgent bool
}

// triageAll looks through the caches for CRDs that need live reads, so that a healthy cluster causes none.
func (c *Controller) triageAll(context.Context, string) (time.Duration, error) {
	all := c.Inventory.CRDs.All()
	fingerprints := c.fingerprints(all)

	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range fingerprints {
		if c.tracked[name] == nil {
			c.tracked[name] = &crdState{state: orphan.Healthy, unread: true}
		}
	}
	counts := map[orphan.State]int{orphan.Healthy: len(all)}
	for name, tracked := range c.tracked {
		if tracked.fingerprint != fingerprints[name] {
			c.noteChange(name, tracked, fingerprints[name])
		}
		counts[tracked.state]++
		counts[orphan.Healthy]--
	}
	for _, state := range orphan.States {
		c.Metrics.CRDs.WithLabelValues(string(state)).Set(float64(max(counts[state], 0)))
	}
	return 0, nil
}

// noteChange has a CRD read live. The first read of one that has only lost its operator waits for a part of the grace:
// in an uninstall the CRD itself goes a moment later, and then there is nothing to read.
func (c *Controller) noteChange(name string, tracked *crdState, fingerprint cacheFingerprint) {
	tracked.fingerprint = fingerprint
	switch {
	case !tracked.unread || fingerprint.urgent:
		c.work.Add(name)
	case fingerprint == cacheFingerprint{}:
		delete(c.tracked, name)
	default:
		c.work.AddAfter(name, c.Config.OrphanGrace.Value()/5)
	}
	switch {
	case !tracked.unread:
	case fingerprint.serviceMissing:
		tracked.timers.ServiceGone = tracked.timers.ServiceGone.Started(time.Now())
	default:
		tracked.timers.ServiceGone = orphan.Timer{}
	}
}

// fingerprints has one for each CRD that needs attention, and for each that is fenced but gone.
func (c *Controller) fingerprints(all []*model.CRD) map[string]cacheFingerprint {
	fence, _ := c.Inventory.Fence.Get(names.Fence)
	fingerprints := map[string]cacheFingerprint{}
	for _, name := range adoption.Fenced(fence) {
		fingerprints[name] = cacheFingerprint{fenced: true, urgent: true}
	}
	candidates := sync.OnceValue(func() []operator.Candidate {
		cached := c.Inventory.Cluster(c.Config)
		return cached.Rights.Writers(cached.Workloads, c.Config)
	})
	for _, crd := range all {
		fingerprint := fingerprints[crd.Name]
		service, hasService := crd.Service()
		fingerprint.serviceMissing = hasService && !c.serviceExists(service)
		mayNeedAdoption := c.Config.Covers(crd.Group) && (fingerprint.serviceMissing || crd.Adopt == model.AdoptAlways)
		inProgress := fingerprint.fenced || crd.NeedsHandBack() || crd.Rescue != ""
		conversionMatters := mayNeedAdoption || inProgress
		if !conversionMatters && !c.hasSafeFinalizers(crd) {
			continue
		}
		_, fingerprint.operated = operator.Running(candidates(), crd)
		fingerprint.groupServed = slices.ContainsFunc(orphan.GroupServices(all, crd.Group), c.serviceExists)
		if conversionMatters || !fingerprint.operated && !fingerprint.groupServed {
			fingerprint.urgent = inProgress || crd.Adopt == model.AdoptAlways
			fingerprint.resourceVersion = crd.ResourceVersion
			fingerprint.fenceAvailable = adoption.FenceAvailable(fence)
			fingerprint.caBundle = string(c.Endpoint().CABundle)
			fingerprints[crd.Name] = fingerprint
		}
	}
	return fingerprints
}

func (c *Controller) serviceExists(name types.NamespacedName) bool {
	_, found := c.Inventory.Services.Get(name.String())
	return found
}

package cluster

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// memory is how long an operator is remembered. That is ample for a tool that deletes it piece by piece.
const memory = 10 * time.Minute

// Tracer keeps the lineage of the cached cluster current. It caches the metadata of a custom kind only
// while that kind owns or installs an operator.
type Tracer struct {
	inventory *Inventory
	config    *config.Config
	loop      *kube.Loop
	owners    map[schema.GroupVersionResource]ownerCache
	// forgetAt has the former operators in the lineage's Recent.
	forgetAt map[model.ObjectRef]time.Time

	mu        sync.Mutex
	lineage   *impact.Lineage
	listeners []func(string)
}

type ownerCache struct {
	*kube.Cache[model.Node]
	stop context.CancelFunc
}

// Trace starts a Tracer that lives until ctx ends.
func (i *Inventory) Trace(ctx context.Context, cfg *config.Config) *Tracer {
	t := &Tracer{inventory: i, config: cfg, loop: kube.NewLoop("lineage"), owners: map[schema.GroupVersionResource]ownerCache{}}
	i.OnChange(t.loop.Enqueue)
	i.namespaces.OnChange(t.loop.Enqueue)
	i.apiGroups.OnChange(t.loop.Enqueue)
	for _, cache := range i.finalizers {
		cache.OnChange(t.loop.Enqueue)
	}
	t.loop.Enqueue("")
	// The caches outlive a step, so they get ctx.
	go t.loop.Run(ctx, 1, func(context.Context, string) (time.Duration, error) { return t.trace(ctx), nil })
	return t
}

// Lineage is nil until the caches have had their first list.
func (t *Tracer) Lineage() *impact.Lineage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lineage
}

// OnChange calls listener, which must not block, with each new lineage.
func (t *Tracer) OnChange(listener func(string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listeners = append(t.listeners, listener)
}

func (t *Tracer) trace(ctx context.Context) (requeueAfter time.Duration) {
	if !t.inventory.Synced() {
		return 50 * time.Millisecond
	}
	lineage := impact.NewLineage(t.inventory.Cluster(t.config))
	unused := maps.Clone(t.owners)
	for missing := lineage.Trace(); len(missing) > 0; missing = lineage.Trace() {
		for _, crd := range missing {
			delete(unused, crd.Readable())
			owners := t.follow(ctx, crd)
			var listed model.Fact
			if owners.Synced() {
				listed.State = model.Present
			}
			lineage.Add(crd.GroupKind(), owners.All(), listed)
		}
	}
	for resource, owners := range unused {
		owners.stop()
		delete(t.owners, resource)
	}
	requeueAfter = t.remember(lineage, time.Now())

	t.mu.Lock()
	defer t.mu.Unlock()
	t.lineage = lineage
	for _, listener := range t.listeners {
		listener("")
	}
	return requeueAfter
}

// remember fills in a lineage's recent operators, and returns when the next is to be forgotten, or 0.
func (t *Tracer) remember(lineage *impact.Lineage, now time.Time) (next time.Duration) {
	lineage.Recent = lineage.Operated()
	earlier := t.Lineage()
	if earlier == nil {
		return 0
	}
	forgetAt := map[model.ObjectRef]time.Time{}
	for workload, groups := range earlier.Recent {
		deadline := cmp.Or(t.forgetAt[workload], now.Add(memory))
		if lineage.Recent[workload].IsSuperset(groups) || !now.Before(deadline) {
			continue
		}
		lineage.Recent[workload] = groups.Union(lineage.Recent[workload])
		forgetAt[workload] = deadline
		next = min(cmp.Or(next, memory), deadline.Sub(now))
	}
	t.forgetAt = forgetAt
	return next
}

func (t *Tracer) follow(ctx context.Context, crd *model.CRD) ownerCache {
	owners, found := t.owners[crd.Readable()]
	if !found {
		following, stop := context.WithCancel(ctx)
		owners = ownerCache{Cache: nodeSource(t.inventory.clients, crd.GroupKind(), crd.Readable()).Follow(following), stop: stop}
		owners.OnChange(t.loop.Enqueue)
		t.owners[crd.Readable()] = owners
	}
	return owners
}

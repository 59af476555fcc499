package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// changes counts the changes of the caches.
	changes atomic.Int64
	// forgetAt has the former operators in the lineage's Recent.
	forgetAt map[model.ObjectRef]time.Time

	mu        sync.Mutex
	latest    trace
	listeners []func(string)
}

// trace is a lineage, and what it was made from.
type trace struct {
	lineage *impact.Lineage
	changes int64
	owners  map[schema.GroupVersionResource]ownerCache
	// current ends when there is a later trace.
	current context.Context
	replace context.CancelFunc
}

func newTrace(changes int64) trace {
	next := trace{changes: changes, owners: map[schema.GroupVersionResource]ownerCache{}}
	next.current, next.replace = context.WithCancel(context.Background())
	return next
}

type ownerCache struct {
	*kube.Cache[model.Node]
	stop context.CancelFunc
	// observed means that its watch ran when the lineage was made.
	observed bool
}

// Trace starts a Tracer that lives until ctx ends.
func (i *Inventory) Trace(ctx context.Context, cfg *config.Config) *Tracer {
	t := &Tracer{inventory: i, config: cfg, loop: kube.NewLoop("lineage"), latest: newTrace(0)}
	i.OnChange(t.noteChange)
	i.namespaces.OnChange(t.noteChange)
	// The registration is made from each new lineage, and needs these too. No verdict waits for them.
	i.callers.OnChange(t.loop.Enqueue)
	for _, cache := range i.finalizers {
		cache.OnChange(t.loop.Enqueue)
	}
	t.noteChange("")
	// The caches outlive a step, so they get ctx.
	go t.loop.Run(ctx, 1, func(context.Context, string) (time.Duration, error) { return t.trace(ctx), nil })
	return t
}

func (t *Tracer) noteChange(string) {
	t.changes.Add(1)
	t.loop.Enqueue("")
}

func (t *Tracer) lastTrace() trace {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest
}

// Latest is the last lineage that was made. It is nil until the caches have had their first list.
func (t *Tracer) Latest() *impact.Lineage { return t.lastTrace().lineage }

// Lineage returns one that has every change which the watches had brought when it was called. If a watch is broken, it
// returns the Latest beside the error. A broken watch of some owners is a gap in the lineage.
func (t *Tracer) Lineage(ctx context.Context) (*impact.Lineage, error) {
	if err := t.inventory.await(ctx); err != nil {
		return t.Latest(), err
	}
	wanted := t.changes.Load()
	for {
		latest := t.lastTrace()
		if latest.changes >= wanted && latest.ownersAreAsTraced(ctx) {
			return latest.lineage, nil
		}
		t.loop.Add("")
		select {
		case <-latest.current.Done():
		case <-ctx.Done():
			return latest.lineage, fmt.Errorf("reading the cluster's operators: %w", ctx.Err())
		}
	}
}

// ownersAreAsTraced reports whether each watch of owners is still running, or still broken, as the trace found it.
func (t trace) ownersAreAsTraced(ctx context.Context) bool {
	// A later trace may have stopped one of these watches, which is then not worth waiting for.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.current, cancel)()
	for _, owners := range t.owners {
		observed := owners.Await(ctx) == nil
		if observed != owners.observed || !observed && t.current.Err() != nil {
			return false
		}
	}
	return true
}

// CRDs are those that the watch has.
func (t *Tracer) CRDs(ctx context.Context) ([]*model.CRD, error) {
	err := whileWatching("CRDs", t.inventory.CRDs.Await(ctx))
	return t.inventory.CRDs.All(), err
}

// Workloads are those of the Latest lineage.
func (t *Tracer) Workloads(context.Context) []model.Workload {
	if lineage := t.Latest(); lineage != nil {
		return lineage.Workloads
	}
	return nil
}

// Callers are the webhook configurations and the APIServices, as the watches have them.
func (t *Tracer) Callers(context.Context) []model.Caller { return t.inventory.callers.All() }

// OnChange calls listener, which must not block, with each new lineage.
func (t *Tracer) OnChange(listener func(string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listeners = append(t.listeners, listener)
}

func (t *Tracer) trace(ctx context.Context) (requeueAfter time.Duration) {
	if !t.inventory.Synced() {
		return kube.Poll
	}
	earlier := t.lastTrace()
	next := newTrace(t.changes.Load())
	next.lineage = impact.NewLineage(t.inventory.Cluster(t.config))
	for missing := next.lineage.Trace(); len(missing) > 0; missing = next.lineage.Trace() {
		for _, crd := range missing {
			owners, found := earlier.owners[crd.Readable()]
			if !found {
				owners = t.follow(ctx, crd)
			}
			listed := model.Fact{State: model.Present}
			if err := owners.Failure(); err != nil {
				listed = ownersUnobserved(crd, err)
			}
			owners.observed = listed.State == model.Present
			next.owners[crd.Readable()] = owners
			next.lineage.Add(crd.GroupKind(), owners.All(), listed)
		}
	}
	requeueAfter = t.remember(next.lineage, time.Now())
	t.publish(next)
	for resource, owners := range earlier.owners {
		if _, used := next.owners[resource]; !used {
			owners.stop()
		}
	}
	return requeueAfter
}

func (t *Tracer) publish(next trace) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest.replace()
	t.latest = next
	for _, listener := range t.listeners {
		listener("")
	}
}

// remember fills in a lineage's recent operators, and returns when the next is to be forgotten, or 0.
func (t *Tracer) remember(lineage *impact.Lineage, now time.Time) (next time.Duration) {
	lineage.Recent = lineage.Operated()
	earlier := t.Latest()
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
	following, stop := context.WithCancel(ctx)
	source := nodeSource(t.inventory.clients, crd.GroupKind(), crd.Readable(), metav1.NamespaceAll)
	owners := ownerCache{Cache: source.Follow(following), stop: stop}
	owners.OnChange(t.noteChange)
	return owners
}

// Package holds keeps the holds and passes of all replicas in a ConfigMap, and has lifeguard's
// ValidatingAdmissionPolicy enforce the holds. What they mean is in internal/decide/removal.
package holds

import (
	"context"
	"fmt"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Holds are one replica's access to the holds and passes.
type Holds struct {
	store  *store
	writer *writer
	policy *policy
	pace   *pace
}

// New follows the ConfigMap in lifeguard's namespace and the admission policy, and runs this replica's writer, until
// ctx ends.
func New(ctx context.Context, clients *kube.Clients, namespace string, now func() time.Time) *Holds {
	h := &Holds{pace: &pace{}}
	h.store = newStore(ctx, clients, namespace, h.pace)
	h.policy = newPolicy(ctx, clients, h.store, names.User(namespace), h.pace)
	h.writer = &writer{store: h.store, policyGeneration: h.policy.generation, now: now, wake: make(chan struct{}, 1)}
	go h.writer.run(ctx)
	return h
}

// Synced reports whether the ConfigMap and the admission policy have been read.
func (h *Holds) Synced() bool { return h.store.cache.Synced() && h.policy.cache.Synced() }

// Stored returns the entries that the ConfigMap was last seen to have. It makes no request.
func (h *Holds) Stored() removal.Entries { return h.store.state().entries.At(h.writer.now()) }

// Watched is Stored, with the holds that this replica has yet to write. Those bind at least the calls that it gets.
func (h *Holds) Watched() removal.Entries { return h.withWaiting(h.Stored) }

// withWaiting asks the writer first, so that a hold which it stores meanwhile is in one or the other.
func (h *Holds) withWaiting(stored func() removal.Entries) removal.Entries {
	waiting := h.writer.waitingHolds()
	entries := stored()
	for _, change := range waiting {
		// The writer reports a hold for which there is no room.
		_ = change.Apply(entries)
	}
	return entries
}

// Read is Watched after a live read. If that fails, it returns what is known beside the error.
func (h *Holds) Read(ctx context.Context) (removal.Entries, error) {
	if err := h.store.read(ctx); err != nil {
		return h.withWaiting(h.leftToTheWebhooks), err
	}
	return h.Watched(), nil
}

// leftToTheWebhooks is Stored without the names that the admission policy has. A request that the policy has let through
// is the better witness then: another replica may have lifted the hold since this one last heard.
func (h *Holds) leftToTheWebhooks() removal.Entries {
	stored := h.store.state()
	entries := stored.entries.At(h.writer.now())
	if settled, written := h.policy.settlesAt(stored.generation); !written || time.Now().Before(settled) {
		return entries
	}
	for key, hold := range entries.Holds {
		hold.Objects, hold.Hooks, hold.Record = nil, nil, ""
		entries.Holds[key] = hold
	}
	return entries
}

// Submit hands a change to the writer, behind all that were submitted before, and returns a function that waits until
// it is stored. The writer keeps trying a hold for as long as that would last, and any other change until giveUp.
func (h *Holds) Submit(change removal.Change, giveUp time.Time) (stored func(context.Context) error) {
	return h.writer.submit(change, giveUp)
}

// AwaitHolds returns once the API servers enforce every hold that is stored.
func (h *Holds) AwaitHolds(ctx context.Context) error {
	if err := h.policy.enforce(ctx, h.store.state().generation, true); err != nil {
		return fmt.Errorf("waiting for the admission policy: %w", err)
	}
	return nil
}

// AwaitLifts returns once the API servers have let go of all that was taken out of a hold. It nearly always returns at
// once, since few removals follow a refusal.
func (h *Holds) AwaitLifts(ctx context.Context) error {
	lifted := h.store.state().lifted
	if lifted == 0 || h.policy.isSettled(lifted) {
		return nil
	}
	if err := h.policy.enforce(ctx, lifted, false); err != nil {
		return fmt.Errorf("waiting for the admission policy: %w", err)
	}
	return nil
}

// TimeToEnforce is about how long it takes at present until a change is in force: a write of the ConfigMap, one of the
// policy and a dry run, each after another that is under way.
func (h *Holds) TimeToEnforce() time.Duration { return policyRefresh + 6*h.pace.roundTrip() }

// Check returns an error unless a hold could be shared by the replicas, and enforced by the admission policy.
func (h *Holds) Check(ctx context.Context) error {
	if err := h.store.read(ctx); err != nil {
		return err
	}
	return h.policy.check(ctx)
}

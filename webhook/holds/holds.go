package holds

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Timeout is the time that a webhook keeps for its holds. Hold and Pass take their caller's deadline.
const Timeout = 4 * time.Second

// Holds are the holds and passes of all replicas.
type Holds struct {
	store  *store
	policy *policy

	mu sync.Mutex
	// local are holds that could not be written to the store. They bind this replica at least, to which
	// an API server keeps sending its calls.
	local Entries
}

// New connects to the store in lifeguard's namespace, and follows the admission policy until ctx ends.
func New(ctx context.Context, clients *kube.Clients, namespace string) *Holds {
	shared := newStore(clients, namespace)
	return &Holds{store: shared, policy: newPolicy(ctx, clients, shared, names.User(namespace)), local: Entries{}}
}

// Synced reports whether the admission policy has been read.
func (h *Holds) Synced() bool { return h.policy.cache.Synced() }

func (h *Holds) editLocal(change func(Entries)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.local.expire(time.Now())
	change(h.local)
}

// Current reads the entries live, and adds the holds that only this replica knows. It tries until ctx ends.
func (h *Holds) Current(ctx context.Context) (all Entries, err error) {
	err = kube.RetryUntilDone(ctx, func() (err error) {
		all, err = h.store.read(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	h.editLocal(func(local Entries) {
		for key, hold := range local {
			all["local."+key] = hold
		}
	})
	return all, nil
}

// Begin places a hold before the verdict, so that a crash from here on fails closed. For a release that
// is already uninstalling it leaves a pass that is in use, and reports that.
func (h *Holds) Begin(ctx context.Context, hold Entry, alreadyUninstalling bool) (passInUse bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err := h.store.edit(ctx, func(all Entries) error {
		now := time.Now()
		passInUse = alreadyUninstalling && all[hold.Key()].inUse(now)
		if passInUse {
			return nil
		}
		return all.begin(hold, now)
	})
	if err != nil {
		slog.Warn("could not place a hold before the verdict", "release", hold.Release.String(), "error", err)
	}
	return passInUse
}

// Hold returns once every replica and the admission policy enforce a hold.
func (h *Holds) Hold(ctx context.Context, hold Entry, deadline time.Time) error {
	h.editLocal(func(local Entries) {
		// Alone, so that the limit for a namespace cannot leave it unheld.
		alone := Entries{hold.Key(): local[hold.Key()]}
		_ = alone.hold(hold, time.Now())
		// Only the leader ends a hold that stays for a HelmRelease, and it cannot see this one.
		alone.stopFollowing(alone.helmReleases())
		local[hold.Key()] = alone[hold.Key()]
	})
	// Without the caller's context: if the API server gives up on this call, Helm goes on deleting.
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	return kube.RetryUntilDone(ctx, func() error {
		if err := h.store.edit(ctx, func(all Entries) error { return all.hold(hold, time.Now()) }); err != nil {
			return err
		}
		h.editLocal(func(local Entries) { local.forget(hold) })
		if !hold.ObjectsInPolicy && !hold.HooksInPolicy {
			return nil
		}
		return h.policy.enforce(ctx, hold.Key(), true)
	})
}

// Pass replaces a hold with a pass, and returns once nothing enforces the hold.
func (h *Holds) Pass(ctx context.Context, pass Pass, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	h.editLocal(func(local Entries) { delete(local, pass.Key()) })
	var lifted []string
	return kube.RetryUntilDone(ctx, func() error {
		err := h.store.edit(ctx, func(all Entries) error {
			lifted = append(lifted, h.inTheWay(all, pass.Subject)...)
			all.pass(pass, time.Now())
			return nil
		})
		if err != nil {
			return err
		}
		return h.policy.release(ctx, lifted)
	})
}

// inTheWay ends a user's holds on the parts of a release. It returns the keys under which the admission
// policy may refuse that user's requests to the release.
func (h *Holds) inTheWay(all Entries, subject Subject) []string {
	keys := all.liftParts(subject)
	if all[subject.Key()].inPolicy() || h.policy.mayEnforce(subject.Key()) {
		keys = append(keys, subject.Key())
	}
	return keys
}

// RenewPass notes that an allowed uninstall is still at work, if the subject has one.
func (h *Holds) RenewPass(ctx context.Context, current Entries, subject Subject) {
	if current.stalePass(subject, time.Now()) {
		h.note(ctx, func(all Entries) { all.renewPass(subject, time.Now()) })
	}
}

// Count notes that a hold has refused a request. It returns once every replica knows, so that the
// same request by hand works as soon as Helm has ended.
func (h *Holds) Count(ctx context.Context, request Request) {
	count := func(all Entries) { all.count(request, time.Now()) }
	h.editLocal(count)
	h.note(ctx, count)
}

// note makes a change whose loss does no harm.
func (h *Holds) note(ctx context.Context, change func(Entries)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	if err := h.store.editTogether(ctx, change); err != nil {
		slog.Warn("could not note a request of Helm's", "error", err)
	}
}

// Upgrade returns once no hold is in the way of an upgrade's own requests.
func (h *Holds) Upgrade(ctx context.Context, upgrade Upgrade) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	h.editLocal(func(local Entries) { local.upgrade(upgrade, time.Now()) })
	var lifted []string
	err := h.store.edit(ctx, func(all Entries) error {
		lifted = h.inTheWay(all, upgrade.Subject)
		all.upgrade(upgrade, time.Now())
		return nil
	})
	if err != nil {
		return err
	}
	return h.policy.release(ctx, lifted)
}

package webhook

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func heldReason(hold ruling) string {
	return "refused the uninstall of release " + hold.Release.String() + ", and holds its objects for a short while. For the reason, run: " +
		text.In(hold.Release.Namespace, "kubectl", "lifeguard", "check", hold.Release.Name)
}

// place puts a hold in the ledger before the verdict. It reports whether the admission policy may
// have an earlier one, which it leaves there.
func (g *Guard) place(ctx context.Context, hold ruling) (inPolicy bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	hold.Until = time.Now().Add(g.Config.VerdictTimeout.Value() + holdMargin + hold.Life)
	before, err := g.ledger.edit(ctx, func(all rulings) error {
		if earlier := all[hold.key()]; earlier.Held {
			earlier.Until = hold.Until
			return all.put(earlier)
		}
		return all.put(hold)
	})
	if err != nil {
		slog.Warn("could not place a hold before the verdict", "release", hold.Release.String(), "error", err)
	}
	return err != nil || before[hold.key()].needsPolicy() || g.policy.mentions(hold.key())
}

// holdFast returns once every replica and the admission policy enforce a hold.
func (g *Guard) holdFast(ctx context.Context, hold ruling) error {
	hold.Until = time.Now().Add(holdMargin + hold.Life)
	g.unshared.Store(hold.key(), hold)
	// Without the caller's context: if the API server gives up on this call, Helm goes on deleting.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), holdMargin-time.Second)
	defer cancel()
	return persist(ctx, func() error {
		if _, err := g.ledger.edit(ctx, func(all rulings) error { return all.put(hold) }); err != nil {
			return err
		}
		if g.unshared.Delete(hold.key()); !hold.needsPolicy() {
			return nil
		}
		return g.policy.enforce(ctx, hold.key(), true)
	})
}

// pass replaces a hold with a pass, and returns once nothing enforces the hold.
func (g *Guard) pass(ctx context.Context, hold ruling, clears []types.UID, inPolicy bool) error {
	ctx, cancel := context.WithTimeout(ctx, holdMargin-time.Second)
	defer cancel()
	g.unshared.Delete(hold.key())
	return persist(ctx, func() error {
		_, err := g.ledger.edit(ctx, func(all rulings) error {
			if delete(all, hold.key()); len(clears) == 0 {
				return nil
			}
			return all.put(ruling{
				Release: hold.Release, User: hold.User, RecordNamespace: hold.RecordNamespace,
				Until: time.Now().Add(passLife), Clears: clears,
			})
		})
		if err != nil || !inPolicy {
			return err
		}
		return g.policy.enforce(ctx, hold.key(), false)
	})
}

// persist tries again until ctx ends: one failed request must not decide between whole and half.
func persist(ctx context.Context, try func() error) error {
	err := try()
	for err != nil {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
		if next := try(); next == nil || ctx.Err() == nil {
			err = next
		}
	}
	return nil
}

// admitUpgrade lifts a user's rulings on a release when they start to change it instead. It never refuses.
func (g *Guard) admitUpgrade(ctx context.Context, r *request) answer {
	record, err := metadataOf(r.Object.Raw)
	if err != nil || isDryRun(r) {
		return answer{}
	}
	lifted := func(_ string, other ruling) bool {
		return other.User == r.UserInfo.Username && other.RecordNamespace == r.Namespace && other.Release.Name == record.Labels[release.NameLabel]
	}
	for key, hold := range g.unshared.Range {
		if lifted("", hold.(ruling)) {
			g.unshared.Delete(key)
		}
	}
	before, err := g.ledger.edit(ctx, func(all rulings) error { maps.DeleteFunc(all, lifted); return nil })
	for key, hold := range before {
		if err == nil && lifted(key, hold) && hold.needsPolicy() {
			err = g.policy.enforce(ctx, key, false)
		}
	}
	if err != nil {
		slog.Warn("could not lift a hold for an upgrade", "error", err)
	}
	return answer{}
}

// current reads the rulings live, and adds the holds that only this replica knows.
func (g *Guard) current(ctx context.Context) (all rulings, err error) {
	ctx, cancel := context.WithTimeout(ctx, holdMargin-time.Second)
	defer cancel()
	if err := persist(ctx, func() (err error) { all, err = g.ledger.read(ctx); return err }); err != nil {
		return nil, err
	}
	for key, value := range g.unshared.Range {
		if hold := value.(ruling); time.Now().Before(hold.Until) {
			all[hold.key()] = hold
		} else {
			g.unshared.Delete(key)
		}
	}
	return all, nil
}

// held refuses a request under a hold, and renews the hold: Helm may have much more to delete.
func (g *Guard) held(ctx context.Context, r *request, hold ruling) answer {
	if !isDryRun(r) && time.Until(hold.Until) < hold.Life*3/4 {
		_, err := g.ledger.edit(ctx, func(all rulings) error {
			if live := all[hold.key()]; live.Held && time.Until(live.Until) < live.Life*3/4 {
				live.Until = time.Now().Add(live.Life)
				all[hold.key()] = live
			}
			return nil
		})
		if err != nil {
			slog.Warn("could not renew a hold", "release", hold.Release.String(), "error", err)
		}
	}
	return refuse(heldReason(hold))
}

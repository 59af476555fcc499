package holds

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// partsLife is how long a hold on parts stays after its last refusal. Only the admission policy sees most
// of the requests that it refuses, so it cannot count them.
const partsLife = time.Minute

func refKey(ref model.ObjectRef) string { return objectKey(ref.Namespace, ref.Kind, ref.Name) }

// ExpectParts is the hold that keeps an operator whole after a user's deletion of something was refused.
// judged reports whether a webhook judges that user's deletion of a part, so that the policy need not.
func ExpectParts(user string, refused model.ObjectRef, parts []model.Node, judged func(model.Node) bool) Entry {
	hold := Entry{
		Subject: Subject{User: user, RecordNamespace: refused.Namespace},
		Phase:   PartsHeld, Target: refused.Reference(), Counted: true, Objects: map[string]Awaited{},
	}
	if refused.GroupKind == model.NamespaceKind {
		// A tenant who may delete their Namespace uses up only its share.
		hold.RecordNamespace = refused.Name
	}
	keys := sets.New[string]()
	resources := sets.New[string]()
	releases := sets.New[string]()
	size := 0
	for _, part := range parts {
		key := refKey(part.ObjectRef)
		size += len(key) + bytesPerName
		if size > maxNameBytes/2 {
			break
		}
		keys.Insert(key)
		if release := part.Marks.Release(); release.Exists() {
			releases.Insert(release.String())
		}
		if !judged(part) {
			hold.Objects[key] = Awaited{}
			resources.Insert(part.GuessResource().String())
		}
	}
	hold.Parts = sets.List(keys)
	hold.Releases = sets.List(releases)
	hold.Resources = sets.List(resources)
	hold.ObjectsInPolicy = len(hold.Objects) > 0
	return hold
}

// holdParts places or renews a hold on parts.
func (all Entries) holdParts(hold Entry, now time.Time) error {
	hold.Until = now.Add(partsLife)
	fits, err := all.roomFor(hold)
	if err != nil {
		return err
	}
	if !fits {
		return errors.New("the holds have no room for more objects")
	}
	all[hold.key()] = hold
	return nil
}

// PartsHolds returns the user's holds that an object has caused, or that have it among their parts.
func (all Entries) PartsHolds(user string, ref model.ObjectRef) (caused, covering []Entry) {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		switch entry := all[key]; {
		case entry.Phase != PartsHeld || entry.User != user:
		case entry.Target.Ref() == ref:
			caused = append(caused, entry)
		case slices.Contains(entry.Parts, refKey(ref)):
			covering = append(covering, entry)
		}
	}
	return caused, covering
}

func (e Entry) holdsPartsOf(subject Subject) bool {
	return e.Phase == PartsHeld && e.User == subject.User && slices.Contains(e.Releases, subject.Release.String())
}

// Concern reports whether some entry bears on a user's uninstall of a release.
func (all Entries) Concern(subject Subject) bool {
	for key, entry := range all {
		if key == subject.Key() || entry.holdsPartsOf(subject) {
			return true
		}
	}
	return false
}

// liftParts ends a user's holds on the parts of a release, and returns their keys.
func (all Entries) liftParts(subject Subject) (lifted []string) {
	for key, entry := range all {
		if entry.holdsPartsOf(subject) {
			delete(all, key)
			lifted = append(lifted, key)
		}
	}
	return lifted
}

// HoldParts returns once every replica and the admission policy enforce a hold on parts.
func (h *Holds) HoldParts(ctx context.Context, hold Entry, deadline time.Time) error {
	// Without the caller's context: if the API server gives up on this call, the remover goes on deleting.
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	return kube.RetryUntilDone(ctx, func() error {
		err := h.store.edit(ctx, func(all Entries) error { return all.holdParts(hold, time.Now()) })
		if err != nil || !hold.inPolicy() {
			return err
		}
		return h.policy.enforce(ctx, hold.key(), true)
	})
}

// Lift returns once nothing enforces some holds on parts.
func (h *Holds) Lift(ctx context.Context, lifted []Entry) error {
	if len(lifted) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var keys []string
	for _, entry := range lifted {
		keys = append(keys, entry.key())
	}
	return kube.RetryUntilDone(ctx, func() error {
		err := h.store.edit(ctx, func(all Entries) error {
			maps.DeleteFunc(all, func(key string, _ Entry) bool { return slices.Contains(keys, key) })
			return nil
		})
		if err != nil || !slices.ContainsFunc(lifted, Entry.inPolicy) {
			return err
		}
		return h.policy.release(ctx, keys)
	})
}

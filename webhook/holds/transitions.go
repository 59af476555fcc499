package holds

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// One ConfigMap of 1 MiB holds all entries, so no namespace may fill it.
const (
	maxPerNamespace = 32
	// The limits on the names in holds. The first also keeps a hold's CEL below 100,000 characters.
	maxNameBytes             = 64 << 10
	maxNameBytesPerNamespace = 128 << 10
	maxNameBytesInAll        = 512 << 10
)

// quiet is how long after Helm's last request an upgrade ends a hold that waits for nothing more.
const quiet = 5 * time.Second

// Entries are those that have not expired, by key. Their methods read no clock and no cluster.
type Entries map[string]Entry

// begin places a hold before the verdict. The admission policy learns of it only with a refusal.
func (all Entries) begin(hold Entry, now time.Time) error {
	earlier := all[hold.Key()]
	if earlier.isHold() {
		hold = earlier.merged(hold)
	} else {
		hold.Phase = Pending
		hold.ObjectsInPolicy = false
		hold.HooksInPolicy = false
		hold.HelmRelease = model.Reference{}
	}
	hold.Until = now.Add(patience)

	fits, err := all.roomFor(hold)
	if err != nil {
		return err
	}
	if !fits {
		hold = hold.uncounted()
	}
	all[hold.Key()] = hold
	return nil
}

// roomFor reports whether the names in a hold fit. It is an error if its namespace may have no more holds.
func (all Entries) roomFor(hold Entry) (bool, error) {
	holds := 1
	namespaceBytes := hold.nameBytes()
	allBytes := hold.nameBytes()
	for key, other := range all {
		if key == hold.key() || !other.isHold() && other.Phase != PartsHeld {
			continue
		}
		allBytes += other.nameBytes()
		if other.RecordNamespace == hold.RecordNamespace {
			holds++
			namespaceBytes += other.nameBytes()
		}
	}
	if holds > maxPerNamespace {
		return false, fmt.Errorf("over %d removals in namespace %s are on hold", maxPerNamespace, cmp.Or(hold.RecordNamespace, "none"))
	}
	return hold.nameBytes() <= maxNameBytes && namespaceBytes <= maxNameBytesPerNamespace && allBytes <= maxNameBytesInAll, nil
}

// bytesPerName is about what a name takes up in the ConfigMap, beyond its length.
const bytesPerName = 24

// nameBytes is about what a hold's objects take up there.
func (e Entry) nameBytes() int {
	total := 0
	for _, name := range slices.AppendSeq(slices.Concat(e.Resources, e.Unseen, e.HookResources, e.Parts), maps.Keys(e.Objects)) {
		total += len(name) + bytesPerName
	}
	return total
}

// hold makes a refusal stand, whether or not begin succeeded before.
func (all Entries) hold(hold Entry, now time.Time) error {
	if err := all.begin(hold, now); err != nil {
		return err
	}
	placed := all[hold.Key()]
	placed.Phase = Held
	placed.ObjectsInPolicy = placed.ObjectsInPolicy || hold.ObjectsInPolicy
	placed.HooksInPolicy = placed.HooksInPolicy || hold.HooksInPolicy
	if hold.Objects != nil {
		// The verdict may have shown that the webhook cannot be relied on.
		placed.Registered = sets.List(sets.New(placed.Registered...).Intersection(sets.New(hold.Registered...)))
	}
	all[hold.Key()] = placed
	all.follow(hold.Key(), hold.HelmRelease)
	return nil
}

// forget drops a hold that the store has taken, unless an earlier attempt is in it too.
func (all Entries) forget(hold Entry) {
	if len(all[hold.Key()].Writes) <= 1 {
		delete(all, hold.Key())
	}
}

// Pass is an allowed uninstall.
type Pass struct {
	Subject
	AllowedUIDs, KeptUIDs []types.UID
	Override, Snapshot    string
	Saved                 int
	// Continues means that it renews the pass of the same attempt.
	Continues bool
	// InHook means that a pre-delete hook runs next.
	InHook bool
	// Harmless means that the release looks after no CRD, so no later attempt could be refused.
	Harmless bool
}

// pass replaces a hold, or renews an earlier pass.
func (all Entries) pass(p Pass, now time.Time) {
	earlier := all[p.Key()]
	delete(all, p.Key())
	if !p.Continues && !earlier.inUse(now) {
		earlier = Entry{}
	}
	kept := sets.New(p.KeptUIDs...).Insert(earlier.KeptUIDs...)
	allowed := sets.New(p.AllowedUIDs...).Insert(earlier.AllowedUIDs...).Difference(kept)
	if len(allowed)+len(kept) == 0 && (p.Harmless || all.countIn(p.RecordNamespace) >= maxPerNamespace) {
		return
	}
	all[p.Key()] = Entry{
		Subject: p.Subject, Phase: Passed, Until: now.Add(patience), LastRequest: now,
		AllowedUIDs: sets.List(allowed), KeptUIDs: sets.List(kept), InHook: p.InHook && !earlier.inUse(now),
		Override: cmp.Or(p.Override, earlier.Override), Snapshot: cmp.Or(p.Snapshot, earlier.Snapshot), Saved: max(p.Saved, earlier.Saved),
	}
}

func (all Entries) countIn(recordNamespace string) int {
	count := 0
	for _, entry := range all {
		if entry.RecordNamespace == recordNamespace {
			count++
		}
	}
	return count
}

// Upgrade is the start of an install, an upgrade or a rollback.
type Upgrade struct {
	Subject
	// Contents is nil if the new record could not be read. Release may then be in the wrong namespace.
	Contents *helm.Contents
	// DroppedUIDs are the release's CRDs of which the new manifest has neither the CRD nor an object.
	DroppedUIDs []types.UID
}

// upgrade ends the subject's pass, and lets a hold go of what the upgrade needs.
func (all Entries) upgrade(u Upgrade, now time.Time) {
	for key, entry := range all {
		if !entry.Release.Exists() || entry.User != u.User || entry.RecordNamespace != u.RecordNamespace || entry.Release.Name != u.Release.Name {
			continue
		}
		if remains, ok := entry.afterUpgrade(u.Contents, now); ok {
			all[key] = remains
		} else {
			delete(all, key)
		}
	}
	if len(u.DroppedUIDs) > 0 {
		entry := Entry{Subject: u.Subject, Phase: Upgrading, Until: now.Add(patience), DroppedUIDs: u.DroppedUIDs}
		all[entry.key()] = entry
	}
}

// afterUpgrade is what remains of an entry. The refused Helm may still be at work, so a hold ends only
// once it has gone quiet. Until then it lets go only of what the upgrade itself deletes or creates.
func (e Entry) afterUpgrade(contents *helm.Contents, now time.Time) (_ Entry, remains bool) {
	e.HelmRelease = model.Reference{}
	switch {
	case !e.isHold():
		return e, false
	case e.settled():
		e.Until = e.LastRequest.Add(quiet)
	case !e.Counted && !e.LastRequest.IsZero():
		e.Until = e.LastRequest.Add(min(e.Life, activeFor))
	}
	if contents == nil {
		return e, now.Before(e.Until)
	}
	listed := sets.New[string]()
	for _, object := range slices.Concat(contents.Deleted, contents.Kept) {
		listed.Insert(objectKey(object.Namespace, object.Kind, object.Name))
	}
	e.Objects = maps.Clone(e.Objects)
	maps.DeleteFunc(e.Objects, func(key string, _ Awaited) bool { return !listed.Has(key) })
	for _, hook := range contents.Hooks {
		if !hook.OnlyOnDelete() {
			e.Hooks = slices.DeleteFunc(slices.Clone(e.Hooks), func(key string) bool { return key == hookKey(hook) })
		}
	}
	return e, now.Before(e.Until)
}

// expire drops what has run out, and returns how long it is until more does, or 0 if nothing will.
func (all Entries) expire(now time.Time) time.Duration {
	var next time.Duration
	for key, entry := range all {
		if entry.follows() {
			continue
		}
		end := entry.Until
		if tailEnd := entry.LastRequest.Add(entry.Tail); entry.settled() && now.Before(tailEnd) {
			end = slices.MinFunc([]time.Time{end, tailEnd}, time.Time.Compare)
		} else if entry.settled() {
			entry = entry.purgesOnly()
			all[key] = entry
		}
		if !now.Before(end) || entry.settled() && entry.Tail == 0 && entry.Purges == 0 {
			delete(all, key)
		} else if left := end.Sub(now); next == 0 || left < next {
			next = left
		}
	}
	return next
}

// purgesOnly is what remains of a settled hold after its tail.
func (e Entry) purgesOnly() Entry {
	return Entry{Subject: e.Subject, Phase: e.Phase, Until: e.Until, LastRequest: e.LastRequest, Counted: true, Purges: e.Purges}
}

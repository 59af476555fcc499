package holds

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// Action is what a request that may be Helm's does.
type Action int

// The actions that follow a write of the record.
const (
	DeleteObject Action = iota + 1
	CreateHook
	// PurgeRecord deletes a record, or marks it as uninstalled.
	PurgeRecord
)

// Request is one that a hold may be waiting for.
type Request struct {
	Action Action
	User   string
	Group  string
	Kind   string
	Object metav1.Object
}

// matches reports whether an objectKey is the request's. A cluster-scoped object fits any namespace.
func (r Request) matches(key string) bool {
	name := r.Object.GetName()
	if r.Action == CreateHook && strings.HasSuffix(key, generatedSuffix) {
		name = r.Object.GetGenerateName() + generatedSuffix
	}
	own := objectKey(r.Object.GetNamespace(), r.Kind, name)
	return key == own || r.Object.GetNamespace() == "" && strings.HasSuffix(key, own)
}

// HoldOn returns the hold that refuses a request, if there is one.
func (all Entries) HoldOn(r Request, now time.Time) (Entry, bool) {
	_, entry, found := all.refuse(r, now)
	return entry, found
}

// count notes that a request was refused.
func (all Entries) count(r Request, now time.Time) {
	if key, entry, found := all.refuse(r, now); found {
		all[key] = entry
	}
}

// refuse finds the first hold on a request, and returns it as it is after the refusal.
func (all Entries) refuse(r Request, now time.Time) (key string, after Entry, found bool) {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		entry := all[key]
		if !entry.isHold() || entry.User != r.User {
			continue
		}
		switch r.Action {
		case DeleteObject:
			found = entry.refuseDelete(r, now)
		case CreateHook:
			found = entry.refuseHook(r)
		case PurgeRecord:
			found = entry.refusePurge(r)
		}
		if found {
			entry.renew(now)
			return key, entry, true
		}
	}
	return "", Entry{}, false
}

func (e *Entry) renew(now time.Time) {
	e.LastRequest = now
	e.Until = now.Add(patience)
	if !e.Counted {
		e.Until = now.Add(e.Life)
	}
}

// refuseDelete reports whether the hold refuses a delete, and counts it.
func (e *Entry) refuseDelete(r Request, now time.Time) bool {
	for key, awaited := range e.Objects {
		if !r.matches(key) || !e.mayAwaitGroup(r.Group) {
			continue
		}
		// If the API server finds after a refusal that its copy was stale, it asks again with a new one.
		askedAgain := awaited.RefusedAt != "" && awaited.RefusedAt != r.Object.GetResourceVersion() && now.Sub(e.LastRequest) < shortTail
		if askedAgain {
			return true
		}
		if awaited.Deletes > 0 {
			e.Objects = maps.Clone(e.Objects)
			e.Objects[key] = Awaited{Deletes: awaited.Deletes - 1, RefusedAt: r.Object.GetResourceVersion()}
			return true
		}
	}
	return !e.Counted && helm.OwnerOf(r.Object).Is(e.Release)
}

// mayAwaitGroup tells apart kinds of one name in different API groups, which an objectKey does not. A hold
// of the first release lists no resources.
func (e *Entry) mayAwaitGroup(group string) bool {
	inGroup := func(resource string) bool { return schema.ParseGroupResource(resource).Group == group }
	return len(e.Resources) == 0 || slices.ContainsFunc(e.Resources, inGroup)
}

// refuseHook reports whether the hold refuses the creation of a hook, and counts it.
func (e *Entry) refuseHook(r Request) bool {
	i := slices.IndexFunc(e.Hooks, r.matches)
	if i >= 0 {
		e.Hooks = slices.Delete(slices.Clone(e.Hooks), i, i+1)
	}
	return i >= 0 || e.AnyHook && r.Object.GetNamespace() == e.Release.Namespace
}

// refusePurge counts a purge of the release's records. Helm stops at the first that is refused.
func (e *Entry) refusePurge(r Request) bool {
	if r.Object.GetNamespace() != e.RecordNamespace || r.Object.GetLabels()[helm.NameLabel] != e.Release.Name {
		return false
	}
	if e.Purges > 0 {
		e.Purges--
		return true
	}
	// A hold that could not read the record does not know which Helm wrote it.
	return e.AnyHook
}

// AwaitsPurge reports whether a refused uninstall of the subject's may be past its deletes.
func (all Entries) AwaitsPurge(subject Subject) bool { return all[subject.Key()].Purges > 0 }

// PassFor returns the user's pass that covers the deletion of an object, if there is one.
func (all Entries) PassFor(user string, uid types.UID) (Entry, bool) {
	for _, entry := range all {
		covers := slices.Contains(entry.AllowedUIDs, uid) || slices.Contains(entry.KeptUIDs, uid)
		if entry.Phase == Passed && !entry.InHook && entry.User == user && covers {
			return entry, true
		}
	}
	return Entry{}, false
}

// Uninstalls reports whether the subject's uninstall has had its verdict, and may still be deleting.
func (all Entries) Uninstalls(subject Subject) bool {
	entry := all[subject.Key()]
	return entry.Phase == Passed || entry.isHold() && len(entry.Objects) > 0
}

// Drops reports whether an upgrade of the user's drops a CRD with the release's own objects.
func (all Entries) Drops(user string, uid types.UID) bool {
	for _, entry := range all {
		if entry.User == user && slices.Contains(entry.DroppedUIDs, uid) {
			return true
		}
	}
	return false
}

// stalePass reports whether a subject's uninstall is deleting, and its pass was not renewed lately.
func (all Entries) stalePass(subject Subject, now time.Time) bool {
	entry := all[subject.Key()]
	return entry.Phase == Passed && !entry.InHook && now.Sub(entry.LastRequest) > activeFor/6
}

func (all Entries) renewPass(subject Subject, now time.Time) {
	if all.stalePass(subject, now) {
		entry := all[subject.Key()]
		entry.LastRequest = now
		entry.Until = now.Add(patience)
		all[subject.Key()] = entry
	}
}

package removal

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Standing is what earlier verdicts mean for a request.
type Standing struct {
	// Held means that a hold refuses the request without a verdict, and Hold is that hold.
	Held bool
	Hold Hold
	// Covering are the holds, by key, that have the object among their Judged parts. Each refuses it for as long as its
	// Cause would be refused.
	Covering map[string]Hold
	// Passes are those that may bear on the request. The caller drops each that NeedsProof and is not proven.
	Passes []Pass
	// Continues means that the request is a write of an uninstall that was allowed earlier, and is never refused.
	// Joins means that it is so although it belongs to a second attempt.
	Continues, Joins bool

	// earlier is the pass of the same user and the same removal, if there is one.
	earlier Pass
}

// Before looks a request up in the entries that are current.
func Before(entries Entries, r Request) Standing {
	if r.WarnOnly {
		return Standing{Continues: r.continuesStored()}
	}
	s := Standing{earlier: entries.Passes[r.key()]}
	switch r.Operation {
	case Uninstall:
		s.findAttempt(entries, r)
	case Delete, CreateHook:
		s.Hold, s.Held = entries.HoldOn(r)
		s.Covering = entries.Covering(r)
	case Upgrade:
	}
	for _, key := range sortedKeys(entries.Passes) {
		if pass := entries.Passes[key]; pass.isCarriedOutBy(r.User) && pass.bearsOn(r) {
			s.Passes = append(s.Passes, pass)
		}
	}
	return s
}

// continuesStored reports whether an earlier write of the same attempt was stored, and so was allowed.
func (r Request) continuesStored() bool { return r.Attempt != "" && r.Attempt == r.StoredAttempt }

// findAttempt gives an attempt one verdict: that on its first write.
func (s *Standing) findAttempt(entries Entries, r Request) {
	hold, pass := entries.Holds[r.key()], s.earlier
	switch {
	case r.continuesStored() || r.Attempt != "" && r.Attempt == pass.Attempt:
		s.Continues = true
	case pass.isUninstall() && pass.Attempt == r.StoredAttempt && !pass.InHook && pass.isWrittenWithin(inUse, r.Arrived):
		// A hold on this attempt would stop the allowed one halfway.
		s.Continues, s.Joins = true, true
	case r.Attempt != "" && r.Attempt == hold.Attempt:
		s.Held, s.Hold = true, hold
	}
}

// Covering returns the user's holds, by key, that have a deleted object among their Judged parts.
func (e Entries) Covering(r Request) map[string]Hold {
	covering := map[string]Hold{}
	for key, hold := range e.Holds {
		if !r.Now && !r.WarnOnly && hold.User == r.User && key != r.key() && has(hold.Judged, objectKey(r.Object.ObjectRef)) {
			covering[key] = hold
		}
	}
	return covering
}

func (p Pass) bearsOn(r Request) bool {
	switch {
	case r.Operation == Uninstall:
		// Flux uninstalls a release because something above its HelmRelease was deleted.
		return p.Override != "" && !p.InHook && slices.ContainsFunc(p.Owners, func(owner model.Owner) bool { return owner.Kind == model.HelmReleaseOwner })
	case r.Operation != Delete:
		return false
	case p.InHook:
		// A hook may delete CRDs that the manifest does not list, such as those of the chart's crds/ folder.
		return !r.AsPart && r.Object.GroupKind != model.NamespaceKind && p.isWrittenWithin(HoldLife, r.Arrived)
	}
	return has(p.UIDs, r.Object.UID)
}

// Earlier returns the pass on which a request relies, if there is one.
func (s Standing) Earlier(r Request) (Pass, bool) {
	if r.Operation == Uninstall {
		return s.earlier, s.Continues
	}
	var found Pass
	for _, pass := range s.Passes {
		if !pass.InHook && (found.User == "" || model.AcceptedBy(pass.Override) > model.AcceptedBy(found.Override)) {
			found = pass
		}
	}
	return found, found.User != ""
}

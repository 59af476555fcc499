package removal

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Pass lets an allowed removal finish. Its CRDs, Namespaces and owners are judged again as they are deleted, on the
// terms of the pass.
type Pass struct {
	User string `json:"user"`
	// Payer is the namespace whose share of the room the pass takes.
	Payer string    `json:"payer,omitempty"`
	Until time.Time `json:"until"`

	// Attempt is that of an uninstall, and InHook means that it has not got past its pre-delete hooks.
	Attempt string `json:"attempt,omitempty"`
	InHook  bool   `json:"inHook,omitempty"`
	// Joined means that a second attempt has joined the one that was allowed.
	Joined bool `json:"joined,omitempty"`
	// Proof shows that any other removal began. Helm goes on with an uninstall whatever becomes of its write.
	Proof Proof `json:"proof,omitzero"`

	// UIDs are what goes, sorted. An object that is made again under the same name is not covered.
	UIDs []types.UID `json:"uids,omitempty"`
	// Owners are the releases, Applications and Kustomizations whose own objects the removal deletes by name.
	Owners []model.Owner `json:"owners,omitempty"`
	// Override is the value of the annotation that allowed the removal.
	Override string `json:"override,omitempty"`
	// Kept are the CRDs that Helm deletes, and that stay while they have objects.
	Kept []types.UID `json:"kept,omitempty"`
	// Snapshot and Saved are the name and the size of the snapshot that the remover was told of.
	Snapshot string `json:"snapshot,omitempty"`
	Saved    int    `json:"saved,omitempty"`
	// Erases means that the removal erases some objects of that snapshot, which is then more than a precaution.
	Erases bool `json:"erases,omitempty"`
}

// Proof is an object whose live state shows that a removal began. Another webhook may have refused what lifeguard
// allowed, and an upgrade may have failed before it deleted anything.
type Proof struct {
	model.Reference
	UID types.UID `json:"uid"`
	// Annotated means that the object has the override of an upgrade. Otherwise its deletion is the removal.
	Annotated bool `json:"annotated,omitempty"`
}

// Sighting is the outcome of a live read of one object.
type Sighting struct {
	State model.State
	model.Ties
}

// NeedsProof reports whether the pass counts only after a live read of its Proof. An upgrade without an override
// has none, and its pass accepts no harm.
func (p Pass) NeedsProof() bool { return p.Proof.UID != "" }

// IsProven reports whether a user may rely on the pass, given what a read of its Proof has shown.
func (p Pass) IsProven(seen Sighting, user string) bool {
	switch {
	case seen.State == model.Unobserved:
		// The garbage collector deletes only what has lost its owners. It stands in for an owner that lifeguard
		// may not read, such as a Secret.
		return !p.Proof.Annotated && model.IsGarbageCollector(user)
	case seen.State == model.Absent || seen.UID != p.Proof.UID || seen.Deleting:
		return true
	}
	return p.Proof.Annotated && model.AcceptedBy(p.Override).Without(model.AcceptedBy(seen.AllowDelete)) == 0
}

// HasTerms reports whether the rest of the removal would be judged more strictly without the pass.
func (p Pass) HasTerms() bool { return p.Override != "" || len(p.Kept) > 0 || p.Erases }

func (p Pass) isUninstall() bool { return p.Attempt != "" }

// isWrittenWithin reports whether Helm's last write of the record was less than some time ago.
func (p Pass) isWrittenWithin(age time.Duration, now time.Time) bool {
	return now.Before(p.Until.Add(age - PassLife))
}

// isCarriedOutBy reports whether a user may be at work on the removal: the remover, or any controller.
func (p Pass) isCarriedOutBy(user string) bool { return user == p.User || model.IsController(user) }

// renewed is the pass after a later write of the same uninstall.
func (p Pass) renewed(later Pass) Pass {
	later.InHook = later.InHook && p.InHook
	later.UIDs = union(p.UIDs, later.UIDs)
	later.Kept = union(p.Kept, later.Kept)
	later.Override = cmp.Or(later.Override, p.Override)
	later.Snapshot = cmp.Or(later.Snapshot, p.Snapshot)
	later.Saved = max(later.Saved, p.Saved)
	later.Erases = later.Erases || p.Erases
	return later
}

// Knows reports whether the remover was told all that there is to say of a snapshot.
func (p Pass) Knows(snapshot verdict.Snapshot) bool {
	return snapshot.Missed == "" && (snapshot.Objects == 0 || snapshot.Name == p.Snapshot && snapshot.Objects <= p.Saved)
}

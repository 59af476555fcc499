package removal

import (
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Hold keeps what a refused removal would go on to delete or create from the user who was refused. Every list is sorted.
type Hold struct {
	User string `json:"user"`
	// Payer is the namespace whose share of the room the hold takes.
	Payer string    `json:"payer,omitempty"`
	Until time.Time `json:"until"`

	// Release and Attempt are those of a refused uninstall.
	Release model.Owner `json:"release,omitzero"`
	Attempt string      `json:"attempt,omitempty"`
	// Cause is a refused deletion. The hold then has the parts of an operator.
	Cause Cause `json:"cause,omitzero"`

	Enforced
	// Judged are the parts whose deletion a webhook judges. Policies run before webhooks, so under the policy a retry
	// of those could never be allowed.
	Judged []string `json:"judged,omitempty"`
	// Releases are those, as "namespace/name", whose upgrade takes what it drops out of the hold.
	Releases []string `json:"releases,omitempty"`
}

// Cause is the refused deletion behind a hold on an operator's parts. The hold ends once that would be allowed.
type Cause struct {
	model.Reference
	LooksLikePrune bool `json:"looksLikePrune,omitempty"`
	// Unsaved means that only the snapshot was missing. A verdict alone cannot tell when that has changed.
	Unsaved bool `json:"unsaved,omitempty"`
}

// Enforced is the part of a hold that the admission policy enforces.
type Enforced struct {
	// Objects must not be deleted, and Hooks must not be created.
	Objects []string `json:"objects,omitempty"`
	Hooks   []string `json:"hooks,omitempty"`
	// Record is the release's current record, which Helm must not delete.
	Record string `json:"record,omitempty"`
	// ByMarks stands for every object whose annotations name the release, where there is no list of them.
	ByMarks bool `json:"byMarks,omitempty"`
	// AnyHook stands for every delete hook in the release's namespace, where there is no list of those.
	AnyHook bool `json:"anyHook,omitempty"`
	// Deleted and Created are the resources, as "resource.group", whose requests the policy has to see.
	Deleted []string `json:"deleted,omitempty"`
	Created []string `json:"created,omitempty"`
}

// IsEmpty reports whether there is nothing for the policy to refuse.
func (e Enforced) IsEmpty() bool { return Enforced{}.Covers(e) }

// Covers reports whether e names every request that another does.
func (e Enforced) Covers(other Enforced) bool {
	return hasAll(e.Objects, other.Objects) && hasAll(e.Hooks, other.Hooks) && (other.Record == "" || other.Record == e.Record) &&
		(e.ByMarks || !other.ByMarks) && (e.AnyHook || !other.AnyHook)
}

// HasCause reports whether the hold is on an operator's parts.
func (h Hold) HasCause() bool { return h.Cause.Name != "" }

// Refuses reports whether the hold refuses a request. Its expression in the admission policy says the same.
func (h Hold) Refuses(r Request) bool {
	key := objectKey(r.Object.ObjectRef)
	switch {
	case r.User != h.User:
		return false
	case r.Operation == CreateHook:
		generated := r.Object.ObjectRef
		generated.Name = r.GenerateName + Generated
		return has(h.Hooks, key) || has(h.Hooks, objectKey(generated)) || h.AnyHook && r.Object.Namespace == h.Release.Namespace
	case r.Operation != Delete || r.Now:
		return false
	}
	return has(h.Objects, key) || key == h.Record && !r.StatesPropagation || h.ByMarks && r.Object.Marks.Release().Is(h.Release)
}

// Reason is the message with which the hold refuses a request. It names no time, because Argo CD retries at once
// whenever the text of an error changes.
func (h Hold) Reason() string {
	const waysOut = "To delete one all the same, add --now to kubectl delete. " +
		`If lifeguard is down, switch the guard off with "` + names.OffSwitch + `". For the reason, run: `
	if ref := h.Cause.Ref(); h.HasCause() {
		return "refused your deletion of " + ref.Title() + ", so it also refuses your deletions of what its operator needs, " +
			"for up to 10 minutes. " + waysOut + ref.Target().Command("check")
	}
	return "refused your uninstall of " + h.Release.Title() + ", so it also refuses your deletions of its objects, and its delete hooks, " +
		"for 10 minutes (20 under Flux). " + waysOut + text.In(h.Release.Namespace, "kubectl", "lifeguard", "check", h.Release.Name)
}

// merged adds a later refusal of the same removal to a hold. The earlier remover may still be at work.
func (h Hold) merged(later Hold) Hold {
	later.Objects = union(h.Objects, later.Objects)
	later.Hooks = union(h.Hooks, later.Hooks)
	later.ByMarks = h.ByMarks || later.ByMarks
	later.AnyHook = h.AnyHook || later.AnyHook
	later.Deleted = union(h.Deleted, later.Deleted)
	later.Created = union(h.Created, later.Created)
	later.Judged = union(h.Judged, later.Judged)
	later.Releases = union(h.Releases, later.Releases)
	later.Until = slices.MaxFunc([]time.Time{h.Until, later.Until}, time.Time.Compare)
	return later
}

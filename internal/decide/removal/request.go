// Package removal makes one verdict stand for a whole removal. Helm, kubectl and Flux ignore a refusal and send
// the rest of their requests, so a refusal leaves a Hold that refuses those too, and a permission leaves a Pass that
// lets them through. Every judged request takes the same path:
//
//	Before(entries, request) -> verdict -> save -> After(request, standing, judgement) -> store -> answer
package removal

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Operation is what a request does.
type Operation int

// The operations.
const (
	// Uninstall is a write by which Helm changes a release record to "uninstalling".
	Uninstall Operation = iota + 1
	// Upgrade is the creation of the record of an install, an upgrade or a rollback.
	Upgrade
	// Delete is the deletion of any object.
	Delete
	// CreateHook is the creation of an object whose annotation makes it a pre-delete or post-delete hook.
	CreateHook
)

// Request is an admission request, as far as holds and passes depend on it.
type Request struct {
	Operation Operation
	User      string
	Arrived   time.Time
	// DryRun means that no removal follows, whatever the answer is.
	DryRun bool
	// WarnOnly means that lifeguard is in warn mode.
	WarnOnly bool

	// Object is what is deleted or created. For an Uninstall or an Upgrade it is the release record.
	Object model.Node
	// GenerateName is that of a hook that is created.
	GenerateName string
	// Now means that a Delete has the grace period GraceOfNow.
	Now bool
	// StatesPropagation means that a Delete has a propagation policy. kubectl's has one, and Helm's of a record has none.
	StatesPropagation bool
	// AsPart means that a Delete is judged as that of an operator's workload, or of something that the workload needs.
	AsPart bool
	// LooksLikePrune means that Argo CD would send this Delete for nothing but a prune.
	LooksLikePrune bool

	Write
}

// Write is what Helm's write of a release record announces.
type Write struct {
	Release model.Owner
	// Attempt identifies one run of helm uninstall, by the time that it stamps on the record. StoredAttempt is the
	// stamp on the stored record, if that is uninstalling already.
	Attempt, StoredAttempt string
	// StartsHook means that a pre-delete hook runs next.
	StartsHook bool
	// Objects are those that an Uninstall deletes, or those that the release has after an Upgrade. A manifest gives
	// each a namespace, also if its kind is cluster-scoped.
	Objects []model.ObjectRef
	// Hooks are those that the operation may create. The name of one with generateName ends in Generated.
	Hooks []model.ObjectRef
	// Unreadable means that the Objects and Hooks are unknown.
	Unreadable bool
	// Forged means that Helm cannot have written the record, so that no requests follow.
	Forged bool
}

// GraceOfNow is the grace period, in seconds, that kubectl delete --now sends. It gets past any hold, since no remover
// sends it.
const GraceOfNow = 1

// Generated stands for the end of a generated name.
const Generated = "*"

func (r Request) isHelms() bool { return r.Operation == Uninstall || r.Operation == Upgrade }

// key names the hold and the pass of one user and one removal.
func (r Request) key() string {
	removed := objectKey(r.Object.ObjectRef)
	if r.isHelms() {
		removed = r.Release.Title()
	}
	digest := sha256.Sum256([]byte(removed + "\x00" + r.User))
	return fmt.Sprintf("%x", digest[:12])
}

// payer is the namespace whose share of the room an entry of this request takes. A tenant who may write a record,
// or delete a Namespace, then uses up only their own.
func (r Request) payer() string {
	if r.Object.GroupKind == model.NamespaceKind {
		return r.Object.Name
	}
	return r.Object.Namespace
}

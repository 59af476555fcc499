package orphan

import (
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Mandate is how much a user has asked a rescue to do.
type Mandate int

// The mandates.
const (
	// Everything names nothing, so it covers only what is tied to a departed operator.
	Everything Mandate = iota + 1
	// OneKind names a kind, or some objects of it.
	OneKind
	// OneNamespace names a Namespace that is being deleted with all that is in it.
	OneNamespace
)

// Request is what a user has said about finalizers.
type Request struct {
	Mandate Mandate
	// Named are the finalizers that they know to be a gone controller's.
	Named []string
}

// MayRemove reports whether a rescue takes a finalizer off an object, which has all of some controllers' finalizers.
func (h *Holders) MayRemove(request Request, finalizer string, holder Holder, all []string) bool {
	switch {
	case holder.Standing == Kubernetes || len(holder.Workloads) > 0:
		return false
	case holder.Standing == Departed || slices.Contains(request.Named, finalizer):
		return true
	case request.Mandate == Everything:
		return false
	case holder.Standing == Stopped:
		return true
	case holder.Standing == Outside:
		return h.IsOwn(finalizer)
	case model.IsInSharedDomain(finalizer) || model.IsStorageDrivers(finalizer):
		// Platforms run these controllers out of sight, and without them a disk or an address leaks.
		return false
	}
	// A built-in kind has no operator of its own, so naming it can only mean the one finalizer that is there.
	return request.Mandate == OneNamespace || h.Kind.BuiltIn && len(request.Named) == 0 && len(all) == 1
}

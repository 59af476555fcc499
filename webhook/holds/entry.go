// Package holds makes a verdict stand for a whole removal. Helm, kubectl and Flux ignore a refusal and send
// the rest of their requests, so a hold refuses each of those, and a pass lets each of them through.
package holds

import (
	"crypto/sha256"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const (
	// patience is how long an entry waits for Helm's next request. It is above the 5 minutes for which
	// Helm's --wait waits.
	patience = 10 * time.Minute
	// activeFor is how long after its last request a run of Helm is taken to be still at work.
	activeFor = time.Minute
)

// Phase is what an entry does.
type Phase int

// An uninstall is Pending, and then Held or Passed.
const (
	// Pending is a hold from before the verdict. It refuses like Held, so that a crash fails closed.
	Pending Phase = iota + 1
	// Held refuses the requests of a refused uninstall.
	Held
	// Passed lets an allowed uninstall delete the CRDs and Namespaces that were judged.
	Passed
	// Upgrading notes the CRDs that an upgrade drops together with the release's own objects.
	Upgrading
	// PartsHeld keeps an operator's parts from a user whose deletion of the Target was refused.
	PartsHeld
	// Cascading lets controllers delete all that goes with a Target whose deletion was allowed.
	Cascading
)

// Subject is whom an entry binds: one user, working on one release or, with a Target, on none.
type Subject struct {
	Release model.Owner `json:"release"`
	User    string      `json:"user"`
	// RecordNamespace lets a request to a record find the entry without the record being decoded.
	RecordNamespace string `json:"recordNamespace"`
}

// Key identifies the subject's hold or pass.
func (s Subject) Key() string {
	digest := sha256.Sum256([]byte(s.Release.String() + "\x00" + s.User))
	return fmt.Sprintf("v1.%x", digest[:12])
}

// Entry is the outcome of a subject's attempts. Its JSON is a stored format.
type Entry struct {
	Subject
	Phase Phase     `json:"-"`
	Until time.Time `json:"until"`
	// LastRequest is when Helm was last seen at work.
	LastRequest time.Time `json:"lastRequest,omitzero"`

	// Counted means that a hold knows each request to come, and refuses it once for each attempt.
	// Otherwise it refuses every delete of an object that names the release, until Life after the last.
	Counted bool          `json:"counted,omitempty"`
	Life    time.Duration `json:"life,omitempty"`
	// Writes identify the writes of the record that were counted, so that none is counted twice.
	Writes []string `json:"writes,omitempty"`
	// Objects are those of the manifest, by objectKey.
	Objects map[string]Awaited `json:"objects,omitempty"`
	// Hooks have an objectKey for each hook that Helm is about to create. AnyHook stands for all in the
	// release's namespace, where the record could not be read.
	Hooks   []string `json:"hooks,omitempty"`
	AnyHook bool     `json:"anyHook,omitempty"`
	// Purges counts the attempts that may go on to delete the records, as Helm before 3.10 does.
	Purges int `json:"purges,omitempty"`
	// Tail is how long a hold stays after the last awaited request, for deletes that no webhook sees.
	Tail time.Duration `json:"tail,omitempty"`

	// ObjectsInPolicy and HooksInPolicy say that the admission policy enforces the hold too.
	ObjectsInPolicy bool `json:"configurations,omitempty"`
	HooksInPolicy   bool `json:"farHooks,omitempty"`
	// Resources are those of the Objects, as "resource.group".
	Resources []string `json:"resources,omitempty"`
	// Unseen are those that no webhook is registered for, and HookResources those of the Hooks that reach none.
	Unseen        []string `json:"unseen,omitempty"`
	HookResources []string `json:"hookResources,omitempty"`
	// HelmRelease is the one for which Flux uninstalls. The hold stays while that is being deleted.
	HelmRelease model.Reference `json:"helmRelease,omitzero"`
	// Registered are the releases whose objects reach the webhook. The policy leaves those to it.
	Registered []string `json:"registered,omitempty"`

	// AllowedUIDs are the CRDs and Namespaces that a pass covers. By UID, so that it ends with them.
	AllowedUIDs []types.UID `json:"clears,omitempty"`
	// KeptUIDs are the CRDs that Helm deletes, and that stay while they have objects.
	KeptUIDs []types.UID `json:"keeps,omitempty"`
	// Snapshot and Saved are the name and size of the snapshot that the remover was told of.
	Snapshot string `json:"snapshot,omitempty"`
	Saved    int    `json:"saved,omitempty"`
	// Override is the annotation's value that allowed a pass or a cascade.
	Override string `json:"override,omitempty"`
	// InHook means that a passed uninstall has not got past its pre-delete hooks.
	InHook bool `json:"inHook,omitempty"`

	// DroppedUIDs are the CRDs of an upgrade.
	DroppedUIDs []types.UID `json:"drops,omitempty"`

	// The rest is new in format 2, which is that of the entries with a Target.
	Target model.Reference `json:"target,omitzero"`
	// Parts have an objectKey for each part that is held, and Releases are those that the parts name.
	Parts    []string `json:"parts,omitempty"`
	Releases []string `json:"releases,omitempty"`
}

// Awaited is an object that a hold protects.
type Awaited struct {
	// Deletes counts those still to come. It is 0 for an object that no webhook sees.
	Deletes int `json:"n,omitempty"`
	// RefusedAt is the resourceVersion at the last refusal.
	RefusedAt string `json:"rv,omitempty"`
}

// objectKey names an object. A manifest does not say that a kind is cluster-scoped, so such an object
// has some namespace too.
func objectKey(namespace, kind, name string) string { return namespace + "/" + kind + "/" + name }

func (e Entry) key() string {
	digest := sha256.Sum256([]byte(e.Target.Group + "/" + refKey(e.Target.Ref()) + "\x00" + e.User))
	switch e.Phase {
	case Upgrading:
		return e.Key() + ".upgrade"
	case PartsHeld:
		return fmt.Sprintf("v2.%x%s", digest[:12], partsSuffix)
	case Cascading:
		return fmt.Sprintf("v2.%x%s", digest[:12], cascadeSuffix)
	default:
		return e.Key()
	}
}

// isHold reports whether the entry refuses the requests of an uninstall.
func (e Entry) isHold() bool { return e.Phase == Pending || e.Phase == Held }

func (e Entry) inPolicy() bool {
	return (e.isHold() || e.Phase == PartsHeld) && (e.ObjectsInPolicy || e.HooksInPolicy)
}

// settled reports whether a hold has seen every hook and every delete that it waits for.
func (e Entry) settled() bool {
	if !e.isHold() || !e.Counted || e.LastRequest.IsZero() || len(e.Hooks) > 0 {
		return false
	}
	for _, awaited := range e.Objects {
		if awaited.Deletes > 0 {
			return false
		}
	}
	return true
}

// inUse reports whether a passed uninstall is sending its deletes.
func (e Entry) inUse(now time.Time) bool {
	return e.Phase == Passed && !e.InHook && now.Sub(e.LastRequest) < activeFor
}

// Reason is the message with which a hold refuses a request.
func (e Entry) Reason() string {
	if ref := e.Target.Ref(); e.Phase == PartsHeld {
		return "refused to delete " + ref.Title() + ", and holds the parts of its operator for a minute after your last attempt. " +
			"For the reason, run: " + text.In(ref.Namespace, "kubectl", "lifeguard", "check", ref.Argument())
	}
	return "refused the uninstall of release " + e.Release.String() + ", and holds its objects until Helm has ended. " +
		"If it has, try again. For the reason, run: " + text.In(e.Release.Namespace, "kubectl", "lifeguard", "check", e.Release.Name)
}

package removal

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// MayHold reports whether the remover would go on after a refusal of this request, so that a refusal needs a hold.
func (r Request) MayHold(s Standing) bool {
	if r.WarnOnly || r.DryRun || r.Forged || s.Continues || s.Terms(r).byHelm {
		return false
	}
	return r.Operation == Uninstall || r.HoldsParts()
}

// HoldsParts reports whether a refusal of this request holds the parts of an operator.
func (r Request) HoldsParts() bool {
	switch {
	case r.Operation != Delete || model.IsKubernetes(r.User):
		// The garbage collector deletes no part but by its owner.
		return false
	case r.AsPart:
		// Only a prune is refused, and the verdict on its workload speaks for the other parts.
		return r.Object.IsWorkload() && model.IsServiceAccount(r.User)
	case r.Object.GroupKind == model.CRDKind || r.Object.GroupKind == model.NamespaceKind:
		return true
	}
	// A controller that is refused an owner has nothing else of that operator to delete.
	return !model.IsServiceAccount(r.User)
}

// Refusal is the change that makes a refusal stand. The verdict need not be complete: a hold starts early.
func Refusal(r Request, s Standing, j Judgement) Change {
	change := Change{key: r.key(), user: r.User, seenAttempt: s.earlier.Attempt}
	switch {
	case !r.MayHold(s):
		return Change{}
	case r.Operation == Uninstall:
		change.Hold = uninstallHold(r, j)
	case r.Object.GroupKind == model.CRDKind && len(s.Covering) > 0:
		// A bundle can have hundreds of CRDs, and each new hold takes a second to come into force.
		change.key = sortedKeys(s.Covering)[0]
		change.Hold = new(s.Covering[change.key])
		change.Hold.Until = r.Arrived.Add(HoldLife).UTC()
	case len(j.Parts) > 0:
		change.Hold = partsHold(r, j)
	}
	return change
}

func newHold(r Request) *Hold {
	return &Hold{User: r.User, Payer: r.payer(), Until: r.Arrived.Add(HoldLife).UTC()}
}

// unreadDeleted and unreadCreated are the resources of a hold on a record that could not be read. The webhooks see the
// other kinds of a guarded release.
var (
	unreadDeleted = []string{"mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io"}
	unreadCreated = []string{"jobs.batch", "pods"}
)

func uninstallHold(r Request, j Judgement) *Hold {
	hold := newHold(r)
	hold.Release, hold.Attempt = r.Release, r.Attempt
	hold.Releases = []string{r.Release.String()}
	if j.Subject.Marks.Of(model.HelmReleaseOwner).Owner.Exists() {
		hold.Until = r.Arrived.Add(helmReleaseHoldLife).UTC()
	}
	objects, deleted := holdable(r.Objects, j.Kinds)
	hooks, created := holdable(r.Hooks, j.Kinds)
	if r.Unreadable {
		deleted, created = unreadDeleted, unreadCreated
	}
	hold.Enforced = Enforced{
		Objects: sorted(manifestKeys(objects, j.Kinds)),
		Hooks:   sorted(manifestKeys(hooks, j.Kinds)),
		Record:  objectKey(r.Object.ObjectRef),
		ByMarks: r.Unreadable,
		AnyHook: r.Unreadable,
		Deleted: union(deleted, []string{r.Object.GuessResource().String()}),
		Created: created,
	}
	return hold
}

func partsHold(r Request, j Judgement) *Hold {
	hold := newHold(r)
	hold.Cause = Cause{
		Reference: r.Object.Reference(), LooksLikePrune: r.LooksLikePrune,
		Unsaved: j.Failure == verdict.CannotSave || j.Failure == verdict.StillSaving,
	}
	var inPolicy []model.ObjectRef
	judged, releases := sets.New[string](), sets.New[string]()
	size := 0
	for _, part := range j.Parts {
		key := objectKey(part.ObjectRef)
		if size += nameBytes([]string{key}); size > maxNameBytes/2 {
			break
		}
		if release := part.Marks.Release(); release.Exists() {
			releases.Insert(release.String())
		}
		if r.isJudged(part) {
			judged.Insert(key)
		} else {
			inPolicy = append(inPolicy, part.ObjectRef)
		}
	}
	inPolicy, hold.Deleted = holdable(inPolicy, j.Kinds)
	for _, ref := range inPolicy {
		hold.Objects = append(hold.Objects, objectKey(ref))
	}
	slices.Sort(hold.Objects)
	hold.Objects = slices.Compact(hold.Objects)
	hold.Judged, hold.Releases = sorted(judged), sorted(releases)
	return hold
}

// isJudged reports whether a webhook judges this user's deletion of a part.
func (r Request) isJudged(part model.Node) bool {
	switch {
	case part.GroupKind == model.CRDKind || part.GroupKind == model.NamespaceKind:
		return true
	case !model.IsServiceAccount(r.User):
		return false
	case r.AsPart && r.Object.Marks.Of(model.ApplicationOwner).Owner.Exists():
		return true
	}
	return part.IsWorkload() && part.Marks.Main().Syncs()
}

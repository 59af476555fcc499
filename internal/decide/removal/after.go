package removal

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Judgement is a verdict, with what was read in order to act on it.
type Judgement struct {
	*verdict.Verdict
	// Parts are what the operators of a refused Delete need. They are read only if the request HoldsParts.
	Parts []model.Node
	Kinds model.Kinds
}

// Answer is what the remover is told.
type Answer int

// The answers.
const (
	Allow Answer = iota
	Refuse
	// Keep answers Helm's deletion with 404. The object stays, and the uninstall goes on.
	Keep
)

// After decides what follows from a verdict: the answer, and the change that has to be in force before it is given.
func After(r Request, s Standing, j Judgement) (Answer, Change) {
	var answer Answer
	var change Change
	switch {
	case !j.Refused() || s.Continues:
		answer, change = Allow, permission(r, s, j)
	case s.Terms(r).byHelm:
		answer = Keep
	default:
		answer, change = Refuse, Refusal(r, s, j)
	}
	switch {
	case r.WarnOnly:
		return Allow, Change{}
	case r.DryRun || r.Forged:
		return answer, Change{}
	}
	return answer, change
}

// permission frees what an allowed removal will delete, and gives it a pass.
func permission(r Request, s Standing, j Judgement) Change {
	change := Change{key: r.key(), user: r.User, allows: true, freed: sets.New[string]()}
	if r.isHelms() {
		change.freed = manifestKeys(r.Hooks, j.Kinds)
		change.release = r.Release
	}
	switch r.Operation {
	case Uninstall:
		change.freed = change.freed.Union(manifestKeys(r.Objects, j.Kinds))
		change.joins = s.Joins
	case Upgrade:
		change.isUpgrade = true
		if !r.Unreadable {
			change.remaining = manifestKeys(r.Objects, j.Kinds)
		}
	default:
		change.freed.Insert(objectKey(r.Object.ObjectRef))
		if !r.AsPart {
			// The verdict on a part has the whole prune in it, of which the rest may be refused.
			change.freeAlong(j.Verdict)
		}
	}
	if _, relies := s.Earlier(r); r.Operation != Delete || !relies {
		change.Pass = newPass(r, s, j.Verdict)
	}
	return change
}

// freeAlong frees all that an allowed Delete takes along, also from the controller that carries that out.
func (c *Change) freeAlong(v *verdict.Verdict) {
	c.workloads = sets.New[string]()
	for ref := range v.Nodes {
		c.freed.Insert(objectKey(ref))
	}
	for _, drop := range v.Drops {
		for ref := range drop.Only {
			c.freed.Insert(objectKey(ref))
		}
		for _, workload := range v.Workloads {
			c.workloads.Insert(objectKey(workload.Ref()))
		}
	}
}

// newPass returns the pass of an allowed removal, or nil if nothing of it is judged later.
func newPass(r Request, s Standing, v *verdict.Verdict) *Pass {
	pass := &Pass{
		User: r.User, Payer: r.payer(), Until: r.Arrived.Add(PassLife).UTC(), UIDs: laterUIDs(r, v),
		Kept: sorted(sets.New(v.KeptUIDs()...)), Snapshot: v.Snapshot.Name, Saved: v.Snapshot.Objects, Erases: v.Snapshot.Erases,
		Owners: v.DroppingOwners(),
	}
	if model.AcceptedBy(v.Override.Value) != 0 {
		pass.Override = v.Override.Value
	}
	switch {
	case r.AsPart || r.Operation == Uninstall && r.Attempt == "":
		// A workload takes nothing along that is judged, and a write without a stamp is not Helm's.
		return nil
	case r.Operation == Uninstall:
		pass.addAttempt(r, s, v)
		if len(v.Findings) > 0 || s.Continues {
			return pass
		}
	case r.Operation == Delete:
		pass.Proof = Proof{Reference: r.Object.Reference(), UID: r.Object.UID}
	case pass.Override != "":
		pass.Proof = Proof{Reference: v.Override.Holder.Reference(), UID: v.Override.UID, Annotated: true}
	}
	if len(pass.UIDs) == 0 {
		return nil
	}
	return pass
}

// addAttempt fills in what only the pass of an uninstall has.
func (p *Pass) addAttempt(r Request, s Standing, v *verdict.Verdict) {
	p.Attempt, p.InHook = r.Attempt, r.StartsHook
	p.Joined = s.Joins || s.Continues && s.earlier.Joined
	if p.Joined {
		// Nobody has accepted the erasure of what came between the attempts.
		p.Kept = union(p.Kept, endangeredUIDs(v))
	}
	if p.InHook {
		// A pass in a hook bears on any CRD, so it must not speak for the Applications that a record lists.
		p.Owners = nil
	}
	p.Owners = model.Distinct(append(p.Owners, r.Release))
}

// laterUIDs identify the objects of a removal whose deletion a webhook judges. The deleted object itself is not among
// them: if another webhook refuses this deletion, the next is judged anew.
func laterUIDs(r Request, v *verdict.Verdict) []types.UID {
	uids := sets.New[types.UID]()
	for _, node := range v.Nodes {
		// The namespace controller is never judged.
		goesWithNamespace := r.Object.GroupKind == model.NamespaceKind && node.Namespace == r.Object.Name
		if node.ObjectRef != r.Object.ObjectRef && node.GroupKind != model.ServiceKind && !goesWithNamespace {
			uids.Insert(node.UID)
		}
	}
	return sorted(uids)
}

// endangeredUIDs identify the CRDs that go although they have dependents, or might have.
func endangeredUIDs(v *verdict.Verdict) []types.UID {
	var uids []types.UID
	for _, crd := range v.Endangered() {
		if v.CRDs.Has(crd.Name) {
			uids = append(uids, crd.UID)
		}
	}
	return uids
}

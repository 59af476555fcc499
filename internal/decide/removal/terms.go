package removal

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Terms are what a verdict takes over from the passes of a Standing. The zero value judges a removal by itself.
type Terms struct {
	// Begun means that the removal was allowed and is under way, so a refusal could no longer keep the operator.
	Begun bool

	// Judged means that the object is a workload whose deletion an earlier verdict has covered.
	Judged bool

	override string
	owners   []model.Owner
	// keeps means that the object is a CRD that stays if it has any object at all.
	keeps bool
	// byHelm means that Helm deletes the object in an allowed uninstall. It takes a 404 for done.
	byHelm bool
	// above are the passes from which an uninstall may inherit an override.
	above []Pass
}

// Terms are those on which a request is judged.
func (s Standing) Terms(r Request) Terms {
	pass, found := s.Earlier(r)
	if r.Operation == Uninstall {
		t := Terms{above: s.Passes}
		if found && (s.Joins || pass.Attempt == r.Attempt) {
			// Helm's first write has wiped the annotation from the record.
			t.override = pass.Override
		}
		return t
	}
	isKept := has(pass.Kept, r.Object.UID)
	if isKept && model.AcceptedBy(r.Object.AllowDelete).Has(model.Erased) {
		// The user has decided to erase a kept CRD after all.
		return Terms{}
	}
	t := Terms{Begun: pass.isUninstall() || pass.NeedsProof(), override: pass.Override, keeps: isKept}
	for _, each := range s.Passes {
		t.owners = append(t.owners, each.Owners...)
	}
	t.Judged = r.Object.IsWorkload() && (t.Begun || pass.User == r.User)
	t.byHelm = pass.isUninstall() && pass.User == r.User
	switch {
	case isKept:
		t.override = ""
	case t.byHelm && pass.isWrittenWithin(inUse, r.Arrived):
		// Objects that have arrived since the verdict go too, but not unsaved.
		t.override = cmp.Or(t.override, model.OverrideErase)
	}
	return t
}

// Apply puts a removal on the terms. uids identify the operators, CRDs and owners that go.
func (t Terms) Apply(removal *model.Removal, uids []types.UID) {
	overrides := []string{removal.Override.Value, t.override}
	for _, pass := range t.above {
		if len(uids) > 0 && hasAll(pass.UIDs, uids) {
			overrides = append(overrides, pass.Override)
		}
	}
	// Each value accepts all that a weaker one does. The first of equals wins, so that an unknown value is still named.
	removal.Override.Value = slices.MaxFunc(overrides, func(a, b string) int { return cmp.Compare(model.AcceptedBy(a), model.AcceptedBy(b)) })
	removal.CountsAll = t.keeps
	for _, owner := range t.owners {
		// Helm leaves an object with its resource-policy annotation, which a mark shows only as a policy on pruning.
		removal.EarlierDrops = append(removal.EarlierDrops, model.Drop{Owners: []model.Owner{owner}, Pruning: owner.Kind == model.ReleaseOwner})
	}
	if t.Begun {
		removal.Accepted |= model.Stranded
		removal.SkipsPrecaution = true
	}
}

// Awaits reports whether a verdict may wait for objects that are being deleted. Helm has deleted their operator already
// when it comes to a CRD or a Namespace.
func (t Terms) Awaits() bool { return !t.byHelm }

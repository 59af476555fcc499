package removal_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func (w *world) wantOverride(want string, r removal.Request) {
	w.Helper()
	if got := w.termsOf(r).Override.Value; got != want {
		w.Errorf("the request of %s on %s is judged under %q, want %q", r.User, r.Object.Title(), got, want)
	}
}

func TestWhoMayUseThePassOfAnUninstall(t *testing.T) {
	w := newWorld(t)
	w.send(uninstall("1"), allowed(model.OverrideEraseUnsaved, crd))
	w.wantOverride(model.OverrideEraseUnsaved, deletion(admin, crd))
	w.wantOverride(model.OverrideEraseUnsaved, deletion(collector, crd))
	w.wantOverride("", deletion("colleague", crd))
	w.wantOverride("", deletion(admin, otherCRD))
	w.wantOverride("", with(deletion(admin, crd), func(r *removal.Request) { r.Object.UID = "made again" }))
	w.now = w.now.Add(removal.PassLife)
	w.wantOverride("", deletion(admin, crd))
}

func TestHelmIsNeverRefusedUnderItsPass(t *testing.T) {
	w := newWorld(t)
	w.send(uninstall("1"), allowed("", crd))
	w.wantOverride(model.OverrideErase, deletion(admin, crd))
	w.wantOverride("", deletion(collector, crd))
	if got := w.send(deletion(admin, crd), refused(), deployment); got != removal.Keep || len(w.entries.Holds) > 0 {
		t.Errorf("the answer is %d, and the holds are %v", got, w.entries.Holds)
	}
	if got := w.send(deletion(collector, crd), refused()); got != removal.Refuse {
		t.Errorf("the garbage collector's answer is %d", got)
	}
	// By now the request is more likely a person's, so an object that has arrived keeps the CRD.
	w.now = w.now.Add(time.Minute)
	w.wantOverride("", deletion(admin, crd))
}

func TestAKeptCRDWithItsOwnOverrideIsJudgedByItself(t *testing.T) {
	w := newWorld(t)
	_, change := w.after(uninstall("1"), allowed(model.OverrideStrand, crd))
	change.Pass.Kept = change.Pass.UIDs
	w.apply(change)
	for own, wantKept := range map[string]bool{"": true, model.OverrideStrand: true, model.OverrideErase: false} {
		request := with(deletion(admin, crd), func(r *removal.Request) { r.Object.AllowDelete = own })
		answer, _ := w.after(request, refused())
		if w.termsOf(request).CountsAll != wantKept || (answer == removal.Keep) != wantKept {
			t.Errorf("with %q the answer is %d", own, answer)
		}
	}
}

func TestAHookGetsOnlyTheReleasesOwnObjects(t *testing.T) {
	w := newWorld(t)
	w.send(with(uninstall("1"), func(r *removal.Request) { r.StartsHook = true }), allowed(model.OverrideErase, crd))
	for _, object := range []model.Node{crd, otherCRD} {
		terms := w.termsOf(deletion(controller, object))
		if terms.Override.Value != "" || terms.Accepted != 0 || len(terms.EarlierDrops) != 1 || !sample.Release.In(terms.EarlierDrops[0].Owners) {
			t.Errorf("%s is judged as %+v", object.Name, terms)
		}
	}
	// Helm's first write has wiped the annotation, and a second attempt was refused meanwhile.
	w.send(uninstall("2"), refused())
	w.wantOverride(model.OverrideErase, with(uninstall("1"), func(r *removal.Request) { r.StoredAttempt = "1" }))
	if got := w.send(uninstall("1"), refused()); got != removal.Allow {
		t.Fatalf("a later write got the answer %d", got)
	}
	w.wantOverride(model.OverrideErase, deletion(controller, crd))
	w.wantHeld(false, deletion(admin, settings))
}

func TestWhenASecondAttemptJoinsTheFirst(t *testing.T) {
	for name, tc := range map[string]struct {
		stored   string
		inHook   bool
		later    time.Duration
		wantJoin bool
	}{
		"the first is deleting":     {stored: "1", wantJoin: true},
		"it has been quiet":         {stored: "1", later: time.Minute},
		"it is in its hook":         {stored: "1", inHook: true},
		"someone has rolled back":   {stored: ""},
		"someone else came between": {stored: "other"},
	} {
		w := newWorld(t)
		w.send(with(uninstall("1"), func(r *removal.Request) { r.StartsHook = tc.inHook }), allowed("", crd))
		w.now = w.now.Add(tc.later)
		answer := w.send(with(uninstall("2"), func(r *removal.Request) { r.StoredAttempt = tc.stored }), refused())
		if (answer == removal.Allow) != tc.wantJoin || (len(w.entries.Holds) == 0) != tc.wantJoin {
			t.Errorf("%s: the answer is %d, and the holds are %v", name, answer, w.entries.Holds)
		}
	}
}

func TestAHoldThatIsWrittenLateDoesNotStopAnAttemptThatWasAllowedMeanwhile(t *testing.T) {
	w := newWorld(t)
	_, late := w.after(uninstall("1"), refused())
	w.send(uninstall("2"), allowed("", crd))
	w.apply(late)
	w.wantHeld(false, deletion(admin, settings))
}

func TestAnUpgradeEndsThePassOfAnUninstall(t *testing.T) {
	w := newWorld(t)
	w.send(uninstall("1"), allowed(model.OverrideEraseUnsaved, crd))
	w.send(upgrade(crd), allowed(""))
	w.wantOverride("", deletion(admin, crd))
}

func TestFluxsUninstallInheritsAnOverrideOnlyForAllThatGoes(t *testing.T) {
	for want, going := range map[string]model.Node{model.OverrideErase: crd, "": otherCRD} {
		w := newWorld(t)
		v := allowed(model.OverrideErase, owner, going)
		v.Drops = []model.Drop{{Owners: []model.Owner{model.NewOwner(model.HelmReleaseOwner, "flux", "operator")}}}
		w.send(deletion(admin, owner), v)
		w.wantOverride(want, with(uninstall("1"), func(r *removal.Request) { r.User = controller }))
	}
}

func TestWhatProvesThatARemovalBegan(t *testing.T) {
	passOf := func(r removal.Request) removal.Pass {
		_, change := newWorld(t).after(r, allowed(model.OverrideErase, owner, deployment, crd))
		if !change.Pass.NeedsProof() {
			t.Fatalf("the pass of %s needs no proof", r.Object.Title())
		}
		return *change.Pass
	}
	deleted, upgraded := passOf(deletion(admin, owner)), passOf(upgrade())
	seen := func(ties model.Ties) removal.Sighting { return removal.Sighting{State: model.Present, Ties: ties} }
	for name, tc := range map[string]struct {
		pass removal.Pass
		seen removal.Sighting
		user string
		want bool
	}{
		"the owner is gone":           {deleted, removal.Sighting{State: model.Absent}, controller, true},
		"it was made again":           {deleted, seen(model.Ties{UID: "new"}), controller, true},
		"it is being deleted":         {deleted, seen(model.Ties{UID: owner.UID, Deleting: true}), controller, true},
		"its deletion was vetoed":     {deleted, seen(model.Ties{UID: owner.UID, AllowDelete: model.OverrideErase}), collector, false},
		"it cannot be read":           {deleted, removal.Sighting{}, controller, false},
		"that, for the collector":     {deleted, removal.Sighting{}, collector, true},
		"the override is still there": {upgraded, seen(model.Ties{UID: deployment.UID, AllowDelete: model.OverrideErase}), admin, true},
		"it went with its object":     {upgraded, removal.Sighting{State: model.Absent}, admin, true},
		"it was withdrawn":            {upgraded, seen(model.Ties{UID: deployment.UID}), admin, false},
		"it was weakened":             {upgraded, seen(model.Ties{UID: deployment.UID, AllowDelete: model.OverrideStrand}), admin, false},
		"the override cannot be read": {upgraded, removal.Sighting{}, collector, false},
	} {
		if got := tc.pass.IsProven(tc.seen, tc.user); got != tc.want {
			t.Errorf("%s: proven is %t", name, got)
		}
	}
}

func TestTheFullestNamespaceLosesItsOldestPass(t *testing.T) {
	w := newWorld(t)
	w.send(uninstall("1"), allowed(model.OverrideErase, crd))
	for i := range 1000 {
		w.now = w.now.Add(time.Second)
		w.send(deletion("tenant", node(model.ApplicationKind, "tenant", fmt.Sprint(i))), allowed("", settings))
	}
	if len(w.entries.Passes) > 400 {
		t.Errorf("there are %d passes", len(w.entries.Passes))
	}
	w.wantOverride(model.OverrideErase, deletion(admin, crd))
}

package removal_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func with(r removal.Request, change func(*removal.Request)) removal.Request {
	change(&r)
	return r
}

func TestWhatTheHoldOfAnUninstallRefuses(t *testing.T) {
	w := newWorld(t)
	generated := node(model.PodKind, "system", "wipe-"+removal.Generated)
	w.send(with(uninstall("1"), func(r *removal.Request) { r.Hooks = listed(hook, generated) }), refused())

	w.wantHeld(true, deletion(admin, crd), deletion(admin, role), deletion(admin, settings), deletion(admin, record), creation(hook),
		with(creation(node(model.PodKind, "system", "wipe-x1")), func(r *removal.Request) { r.GenerateName = "wipe-" }),
		uninstall("1"))
	w.wantHeld(false, deletion("colleague", settings), deletion(admin, hook), creation(settings), uninstall("2"),
		deletion(admin, node(model.ConfigMapKind, "shop", "settings")),
		with(deletion(admin, settings), func(r *removal.Request) { r.Object.Group = "other.example" }),
		with(deletion(admin, settings), func(r *removal.Request) { r.Now = true }),
		with(deletion(admin, settings), func(r *removal.Request) { r.WarnOnly = true }),
		with(deletion(admin, record), func(r *removal.Request) { r.StatesPropagation = true }))
}

func TestHowLongAHoldLasts(t *testing.T) {
	for life, marks := range map[time.Duration]model.Marks{
		10 * time.Minute: nil,
		20 * time.Minute: sample.Marks(model.NewOwner(model.HelmReleaseOwner, "flux", "operator")),
	} {
		w := newWorld(t)
		v := refused()
		v.Subject.Marks = marks
		w.send(uninstall("1"), v)
		w.now = w.now.Add(life - time.Second)
		w.wantHeld(true, deletion(admin, settings))
		w.now = w.now.Add(time.Second)
		w.wantHeld(false, deletion(admin, settings))
	}
}

func TestWhichRefusalsLeaveNoHold(t *testing.T) {
	for name, tc := range map[string]struct {
		request removal.Request
		want    removal.Answer
	}{
		"a dry run":               {with(uninstall("1"), func(r *removal.Request) { r.DryRun = true }), removal.Refuse},
		"a forged record":         {with(uninstall("1"), func(r *removal.Request) { r.Forged = true }), removal.Refuse},
		"warn mode":               {with(uninstall("1"), func(r *removal.Request) { r.WarnOnly = true }), removal.Allow},
		"an upgrade":              {upgrade(), removal.Refuse},
		"the garbage collector's": {deletion(collector, crd), removal.Refuse},
		"a controller's of owner": {deletion(controller, owner), removal.Refuse},
	} {
		w := newWorld(t)
		if got := w.send(tc.request, refused(), deployment); got != tc.want || len(w.entries.Holds)+len(w.entries.Passes) > 0 {
			t.Errorf("%s: the answer is %d, and the entries are %v", name, got, w.entries)
		}
	}
}

func TestAnUpgradeFreesOnlyWhatItDropsOrRuns(t *testing.T) {
	w := newWorld(t)
	w.send(uninstall("1"), refused())
	w.send(upgrade(crd, deployment, role), allowed(""))
	w.wantHeld(false, deletion(admin, settings), deletion(admin, record))
	w.wantHeld(true, deletion(admin, deployment), deletion(admin, role), creation(hook))

	w.send(with(upgrade(crd, deployment, role), func(r *removal.Request) { r.Hooks = listed(hook) }), allowed(""))
	w.wantHeld(false, creation(hook))

	w.send(with(upgrade(), func(r *removal.Request) { r.Release = sample.Other }), allowed(""))
	w.send(with(upgrade(), func(r *removal.Request) { r.User = "colleague" }), allowed(""))
	w.wantHeld(true, deletion(admin, deployment))
}

func TestAnAllowedUninstallIsFreedFromEveryHoldOnItsUser(t *testing.T) {
	w := newWorld(t)
	elsewhere := node(model.ConfigMapKind, "shop", "other")
	w.send(deletion(admin, crd), refused(), settings, elsewhere)
	w.send(with(uninstall("1"), func(r *removal.Request) { r.User = "colleague" }), refused())
	w.send(uninstall("2"), refused())

	_, change := w.after(uninstall("3"), allowed("", crd))
	if !change.Lifts(w.entries) {
		t.Error("the change is said to lift nothing")
	}
	w.apply(change)
	w.wantHeld(false, deletion(admin, settings), creation(hook), deletion(admin, record))
	w.wantHeld(true, deletion(admin, elsewhere), deletion("colleague", settings))
	if change.Lifts(w.entries) {
		t.Error("the change is said to lift something a second time")
	}
}

func TestAnAllowedOwnerIsFreedFromTheHoldOnItsController(t *testing.T) {
	w := newWorld(t)
	w.send(deletion(controller, deployment), refused(), deployment, settings)
	w.send(deletion("colleague", crd), refused(), deployment, settings)
	v := allowed("", owner, deployment)
	v.Drops = []model.Drop{{Only: model.Listed(settings.ObjectRef)}}
	w.send(deletion(admin, owner), v)
	w.wantHeld(false, deletion(controller, settings), deletion(controller, deployment))
	w.wantHeld(true, deletion("colleague", settings))
}

func TestAHoldOnPartsLeavesToTheWebhookWhatThatJudges(t *testing.T) {
	w := newWorld(t)
	w.send(deletion(admin, crd), refused(), deployment, crd, otherCRD)
	w.wantHeld(true, deletion(admin, deployment))
	w.wantHeld(false, deletion(admin, crd), deletion(admin, otherCRD))
	_, cause := w.before(deletion(admin, crd))
	_, other := w.before(deletion(admin, otherCRD))
	if len(cause.Covering) != 0 || len(other.Covering) != 1 {
		t.Fatalf("the cause is covered by %d holds, and the other CRD by %d", len(cause.Covering), len(other.Covering))
	}

	// A second refused CRD renews the hold, so an end that was decided before that does not take effect.
	w.now = w.now.Add(time.Minute)
	w.send(deletion(admin, otherCRD), refused(), deployment, crd, otherCRD)
	w.apply(removal.End(other.Covering))
	if len(w.entries.Holds) != 1 {
		t.Fatalf("the holds are %v", w.entries.Holds)
	}
	w.apply(removal.End(w.entries.Holds))
	w.wantHeld(false, deletion(admin, deployment))
}

func manyObjects(count int) []model.ObjectRef {
	var nodes []model.Node
	for i := range count {
		nodes = append(nodes, node(model.ConfigMapKind, "system", fmt.Sprintf("%s-%d", strings.Repeat("x", 40), i)))
	}
	return listed(nodes...)
}

func TestAHoldWithoutAListGoesByHelmsMarks(t *testing.T) {
	unmarked := node(model.ConfigMapKind, "system", "unmarked")
	unmarked.Marks = nil
	for name, change := range map[string]func(*removal.Request){
		"too many objects":     func(r *removal.Request) { r.Objects = manyObjects(2000) },
		"an unreadable record": func(r *removal.Request) { r.Objects, r.Hooks, r.Unreadable = nil, nil, true },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.send(with(uninstall("1"), change), refused())
			w.wantHeld(true, deletion(admin, settings), creation(hook))
			w.wantHeld(false, deletion(admin, unmarked))
			w.send(upgrade(settings), allowed(""))
			w.wantHeld(false, deletion(admin, role))
		})
	}
}

func TestANamespaceUsesUpOnlyItsOwnRoom(t *testing.T) {
	w := newWorld(t)
	byTenant := func(i int) removal.Request {
		return with(uninstall("1"), func(r *removal.Request) {
			r.User, r.Object.Namespace, r.Objects = fmt.Sprint("tenant", i), "tenant", manyObjects(500)
		})
	}
	for i := range removal.MaxHoldsPerNamespace {
		w.send(byTenant(i), refused())
	}
	if _, change := w.after(byTenant(-1), refused()); change.Apply(w.entries) == nil {
		t.Error("one hold too many was placed")
	}
	w.send(with(uninstall("1"), func(r *removal.Request) { r.Objects = manyObjects(500) }), refused())
	for _, hold := range w.entries.Holds {
		if hold.User == admin && len(hold.Objects) != 500 {
			t.Errorf("another namespace's hold lists %d objects", len(hold.Objects))
		}
	}
}

func TestTheBudgetShrinksWithTheDeadline(t *testing.T) {
	start := newWorld(t).now
	for deadline, want := range map[time.Duration]string{
		20 * time.Second: "6.67s 15s 19s", time.Minute: "6.67s 15s 19s", 10 * time.Second: "3.33s 7.5s 9.5s",
	} {
		b := removal.NewBudget(start, start.Add(deadline), 15*time.Second)
		if got := fmt.Sprint(b.HoldAt.Sub(start).Round(10*time.Millisecond), b.JudgeBy.Sub(start), b.AnswerBy.Sub(start)); got != want {
			t.Errorf("%s: got %s, want %s", deadline, got, want)
		}
	}
}

package verdict_test

import (
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

const (
	annotateRecord = "kubectl annotate --overwrite secret/record crd-lifeguard.io/allow-delete="
	orDrain        = "To save and delete them all, which may destroy what they stand for: kubectl lifeguard drain r"
	toErase        = afterSnapshot + annotateRecord + "erase -n system"
	toStrand       = "To remove only the operator, and keep the objects: " + annotateRecord + "true -n system"
	toBackUp       = "To save the objects in a file, without any volume's data: kubectl lifeguard backup r"
	toLose         = "To erase them with no promise of an undo, volume claims included: " + annotateRecord + "erase-unsaved -n system"
	oneErased      = "1 Widget object would be erased: shop/w"
	afterSnapshot  = "To erase them, after a snapshot that lacks the Secrets and workloads which they own: "
)

var (
	admin = verdict.Reader{
		ListsAll:    sets.New(sample.CRD().Name),
		RemoveOwner: func(o model.Owner) text.Advice { return text.Advice{Text: "Remove " + o.Title()} },
	}
	tenant   = verdict.Reader{ListsIn: sets.New(verdict.Listing{CRD: sample.CRD().Name, Namespace: "shop"})}
	stranger = verdict.Reader{}
)

func erasing(objects ...model.Object) situation {
	return situation{change: sample.Change(sample.CRDGoes), objects: objects}
}

func TestExplanations(t *testing.T) {
	w := sample.Widget("w")
	private := model.Object{Namespace: "private", Name: "theirs"}
	deleting := sample.Widget("w", func(object *model.Object) { object.Deleting = true })
	report := erasing(sample.Widget("w", sample.ChildOf("v1", "Pod")))
	withClaim := func(claim model.Fact) situation {
		report.claim = claim
		return report
	}
	hookRuns := func(change *model.Change) {
		sample.OperatorGoes(change)
		change.PreDeleteHookRuns = true
	}
	failing := erasing()
	failing.listFails = true
	for name, tc := range map[string]struct {
		situation situation
		reader    verdict.Reader
		want      []string
	}{
		"a plain object":    {erasing(w), admin, []string{oneErased, orDrain, toErase}},
		"for a tenant":      {erasing(private, w), tenant, []string{"At least " + oneErased, orDrain, toErase}},
		"for a stranger":    {erasing(w), stranger, []string{"Widget objects that you may not list would be erased.", orDrain, toErase}},
		"of another Owner":  {erasing(sample.Widget("w", sample.MarkedBy(sample.Other))), admin, []string{oneErased, orDrain, "Remove release shop/app", toErase}},
		"a failed list":     {failing, admin, []string{"Could not list widgets.example.com: " + forbidden.Reason, toErase}},
		"that, to a tenant": {failing, tenant, []string{"Could not list widgets.example.com: HTTP 403 Forbidden", toErase}},
		"unobserved claims": {withClaim(forbidden), tenant, []string{"Could not tell whether Widget objects own volume claims: HTTP 403 Forbidden", toErase}},
		"being deleted": {erasing(deleting), admin, []string{
			oneErased, orDrain, "Being deleted already; wait for its finalizers: kubectl wait --for=delete widgets.example.com/w -n shop", toErase,
		}},
		"one that its operator has made": {erasing(sample.Widget("w", func(object *model.Object) { object.SelfMade = true })), admin, []string{
			oneErased, orDrain, "Only its operator has written Widget shop/w, and will probably make it again.", toErase,
		}},
		"a volume claim": {withClaim(model.Found("shop/data")), admin, []string{
			oneErased, orDrain, "Widget shop/w belongs to Pod parent, whose controller may make it again.", toBackUp, toLose,
		}},
		"Helm, which can keep the CRD": {situation{change: sample.Change(sample.CRDGoes), helm: true, objects: []model.Object{w}}, admin, []string{
			oneErased, toStrand, withoutWait, orDrain, toErase,
		}},
		"that, with a hook": {situation{change: sample.Change(sample.CRDGoes, hookRuns), helm: true, override: "true", objects: []model.Object{w}}, admin, []string{
			oneErased, "A pre-delete hook may delete the objects. To keep them, skip it.", orDrain, toErase,
		}},
		"a wrong override": {situation{change: sample.Change(sample.ServiceGoes), objects: []model.Object{w}, override: "yes"}, admin, []string{
			"1 Widget object would be unreadable: shop/w", "crd-lifeguard.io/allow-delete=yes was ignored: it takes true, erase or erase-unsaved.",
			toStrand, orDrain,
		}},
	} {
		if diff := gocmp.Diff(tc.want, text.Lines(tc.situation.judge().Explain(tc.reader))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestNoDeletionIsAdvisedOfASuccessorsDependents(t *testing.T) {
	v := erasing(sample.Widget("w")).judge()
	v.Successors = []model.Owner{sample.Other}
	if diff := gocmp.Diff([]string{oneErased, toErase}, text.Lines(v.Explain(admin))); diff != "" {
		t.Error(diff)
	}
	if diff := gocmp.Diff([]string{oneErased}, text.Lines(v.Remaining(admin))); diff != "" {
		t.Error(diff)
	}
}

const (
	tryAgain    = "That may pass, so try again. If it does not, find the cause: kubectl lifeguard doctor"
	withoutWait = "Then uninstall without --wait, which is the default of Terraform and Flux. With it, Helm waits for the kept CRDs until it times out."
)

func TestNoOverrideIsOfferedForACauseThatPasses(t *testing.T) {
	removal := model.Removal{Override: sample.Operator().Node().Override()}
	for passing, want := range map[bool]string{true: "try again", false: "erase-unsaved"} {
		v := verdict.Failed(removal, verdict.UnknownImpact, model.Fact{Reason: "a cause", Passing: passing})
		if lines := text.Lines(v.Explain(admin)); len(lines) != 2 || !strings.Contains(lines[1], want) {
			t.Errorf("passing is %t: got %q", passing, lines)
		}
	}
}

func TestNoOverrideIsOfferedWhereNoneHelps(t *testing.T) {
	v := verdict.Failed(model.Removal{}, verdict.CannotPass, model.Fact{Reason: "timed out"})
	if diff := gocmp.Diff([]string{"It could not be allowed whole: timed out", tryAgain}, text.Lines(v.Explain(admin))); diff != "" {
		t.Error(diff)
	}
}

func TestALongExplanationIsCut(t *testing.T) {
	var objects []model.Object
	for _, namespace := range []string{"a", "b", "c", "d"} {
		objects = append(objects, model.Object{Namespace: namespace, Name: "w"})
	}
	v := erasing(objects...).judge()
	if got := v.Findings[0].FirstListings(); len(got) != 3 {
		t.Errorf("access is reviewed for %v", got)
	}
	v.Findings = slices.Repeat(v.Findings, 6)
	lines := text.Lines(v.Explain(admin))
	// Each of the four kinds before has one line.
	if diff := gocmp.Diff([]string{"The same goes for 2 more kinds.", orDrain, toErase}, lines[4:]); diff != "" {
		t.Error(diff)
	}
}

func TestSummariesNameNoObject(t *testing.T) {
	for want, v := range map[string]*verdict.Verdict{
		"Widget objects still depend on it":    erasing(sample.Widget("w")).judge(),
		"its dependents could not be observed": verdict.Failed(model.Removal{}, verdict.UnknownImpact, forbidden),
		"the record is corrupt":                verdict.Failed(model.Removal{}, verdict.UnreadableSource, model.Fact{Reason: "the record is corrupt"}),
	} {
		if got := v.Summary(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestObjectsThatLoseOnlyTheirOperatorAreWarnedOf(t *testing.T) {
	s := situation{change: sample.Change(sample.OperatorGoes)}
	if got := s.judge().Notes(admin); got != nil {
		t.Errorf("without objects: %v", got)
	}
	s.objects = []model.Object{sample.Widget("w")}
	for count, reader := range map[string]verdict.Reader{"1 Widget object": admin, "Widget objects": stranger} {
		want := []string{count + " would be left without their operator. They stay readable and deletable."}
		if diff := gocmp.Diff(want, text.Lines(s.judge().Notes(reader))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWhatGoesAlongIsNamedToWhoMayListIt(t *testing.T) {
	v := erasing(sample.Widget("w")).judge()
	v.Findings[0].Along = []model.ObjectRef{{GroupKind: model.ClaimKind, Namespace: "shop", Name: "data"}, sample.Operator().Ref()}
	reader := verdict.Reader{ListsAll: sets.New(v.AlongResources()[0].String())}
	if got := v.Remaining(reader)[1].Text; got != "And with them Deployments and 1 PersistentVolumeClaim (shop/data)." {
		t.Errorf("got %q", got)
	}
}

func TestAFailedSaveOffersABackup(t *testing.T) {
	for failure, want := range map[verdict.Failure][]string{
		verdict.CannotSave:  {"Its objects could not be saved: no room", toBackUp, toLose},
		verdict.StillSaving: {"Its objects are still being saved. That goes on, so try again in a minute."},
	} {
		v := situation{change: sample.Change(sample.CRDGoes), override: "erase"}.judge()
		v.Fail(failure, model.Fact{Reason: "no room"})
		if diff := gocmp.Diff(want, text.Lines(v.Explain(admin))); diff != "" || !v.Refused() {
			t.Errorf("refused: %t\n%s", v.Refused(), diff)
		}
	}
}

func TestAdviceForOtherRemovers(t *testing.T) {
	const annotate = "kubectl annotate --overwrite crd/widgets.example.com "
	synced := sample.MarkedBy(model.NewOwner(model.KustomizationOwner, "flux", "apps"))
	v := erasing(sample.Widget("w", synced)).judge()
	v.KeepCRDs = "keep=yes"
	v.Override.OnCRDs = true
	want := []string{
		oneErased, "To keep the CRDs and their objects: " + annotate + "keep=yes", orDrain, "Remove Kustomization flux/apps",
		afterSnapshot + annotate + "crd-lifeguard.io/allow-delete=erase",
	}
	if diff := gocmp.Diff(want, text.Lines(v.Explain(admin))); diff != "" {
		t.Error(diff)
	}
}

func TestAnAdvisoryVerdictOnlyWarns(t *testing.T) {
	v := erasing(sample.Widget("w")).judge()
	v.Advisory = true
	want := []string{oneErased, "That lasts until the operator runs again. If it is gone for good: kubectl lifeguard doctor"}
	if diff := gocmp.Diff(want, text.Lines(v.Warning(admin))); diff != "" || v.Refused() || !v.Warns() {
		t.Errorf("refused: %t, warns: %t\n%s", v.Refused(), v.Warns(), diff)
	}
}

func TestAnAllowedRemovalNamesTheWebhooksThatItLeaves(t *testing.T) {
	v := erasing().judge()
	v.Leftovers = []model.Node{{ObjectRef: model.ObjectRef{GroupKind: schema.GroupKind{Kind: "MutatingWebhookConfiguration"}, Name: "a b"}}}
	want := []string{"MutatingWebhookConfiguration a b stays, and will refuse requests without its Service. To delete it afterwards, unsaved: kubectl delete 'mutatingwebhookconfiguration/a b'"}
	if diff := gocmp.Diff(want, text.Lines(v.Notes(admin))); diff != "" {
		t.Error(diff)
	}
}

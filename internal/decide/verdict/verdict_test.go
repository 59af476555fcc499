package verdict_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

var forbidden = model.Fact{State: model.Unobserved, Reason: `HTTP 403: cannot list "shop/secret-name"`, PublicReason: "HTTP 403 Forbidden"}

// situation is a removal, and what a search finds. The operator controls the widgets and converts them.
type situation struct {
	change      model.Change
	override    string
	crdOverride string
	objects     []model.Object
	claim       model.Fact
	listFails   bool
	// helm deletes the CRD by name, and takes a 404.
	helm, protected bool
}

func (s situation) judge() *verdict.Verdict {
	crd := sample.CRD(sample.Converting)
	crd.AllowDelete = s.crdOverride
	crd.Protected = s.protected
	removal := model.Removal{Change: s.change, Override: model.Override{Value: s.override, Holder: model.ObjectRef{GroupKind: model.SecretKind, Namespace: "system", Name: "record"}}}
	removal.Target = model.Target{Argument: "r"}
	if s.helm {
		removal.SparesCRDs = true
		removal.SkipHooks = "skip it"
		removal.ByName = removal.ByName.Union(sets.New(crd.Node().ObjectRef))
	}
	cluster := impact.Cluster{CRDs: []*model.CRD{crd}, Rights: sample.Rights("", sample.Controls()), Config: config.Default()}
	v := verdict.New(removal, impact.Affected(&removal.Change, cluster))
	for _, finding := range v.Findings {
		if !finding.NeedsSearch() {
			continue
		}
		for _, object := range s.objects {
			finding.Add(finding.Evaluate(object), s.claim)
		}
		finding.Searched(false)
		if s.listFails {
			finding.Fail(forbidden)
		}
	}
	return v
}

func outcome(v *verdict.Verdict) string {
	switch {
	case v.Has(model.Unobserved):
		return "unobserved"
	case v.Refused():
		return v.Harm().String()
	case v.Overridden:
		return "overridden"
	}
	return "allowed"
}

func TestVerdicts(t *testing.T) {
	hookRuns := func(change *model.Change) { change.PreDeleteHookRuns = true }
	own := sample.DeletesByName("w")
	plain := []model.Object{sample.Widget("w")}
	finalized := []model.Object{sample.Widget("w", sample.Finalized)}
	derived := []model.Object{sample.Widget("w", sample.ChildOf("v1", "Pod"))}
	erase := sample.Change(sample.CRDGoes)
	strand := sample.Change(sample.ServiceGoes, sample.OperatorGoes)
	none := model.NotFound()
	claimed := model.Found("shop/data")
	for name, tc := range map[string]struct {
		situation
		want string
	}{
		"no objects":                        {situation{change: erase}, "allowed"},
		"every harm":                        {situation{change: sample.Change(sample.CRDGoes, sample.ServiceGoes, sample.OperatorGoes), objects: finalized}, "erased, unreadable and undeletable"},
		"the list fails":                    {situation{change: erase, listFails: true}, "unobserved"},
		"true accepts stranding":            {situation{change: strand, override: "true", objects: finalized, listFails: true}, "overridden"},
		"true does not accept erasing":      {situation{change: erase, override: "true", objects: plain}, "erased"},
		"erase accepts all":                 {situation{change: erase, override: "erase", objects: finalized, claim: none}, "overridden"},
		"but for a volume claim":            {situation{change: erase, override: "erase", objects: plain, claim: claimed}, "erased"},
		"or one that is unobserved":         {situation{change: erase, override: "erase", objects: plain, claim: forbidden}, "unobserved"},
		"or one that a hook may take":       {situation{change: sample.Change(sample.OperatorGoes, hookRuns), override: "erase", objects: plain, claim: claimed}, "erased"},
		"erase-unsaved accepts that too":    {situation{change: erase, override: "erase-unsaved", objects: plain, claim: claimed}, "overridden"},
		"true keeps Helm's CRD":             {situation{change: erase, helm: true, override: "true", objects: plain}, "overridden"},
		"but not past a hook":               {situation{change: sample.Change(sample.OperatorGoes, hookRuns), helm: true, override: "true", objects: plain}, "erased"},
		"unless all objects are derived":    {situation{change: sample.Change(sample.OperatorGoes, hookRuns), helm: true, override: "true", objects: derived}, "overridden"},
		"nor in a Namespace that goes":      {situation{change: sample.Change(sample.CRDGoes, sample.OperatorGoes, sample.NamespaceGoes), helm: true, override: "true", objects: plain}, "erased"},
		"nor a dependent that goes by name": {situation{change: sample.Change(sample.OperatorGoes, own), override: "true", objects: finalized}, "erased and undeletable"},
		"a protected object":                {situation{change: sample.Change(sample.OperatorGoes), protected: true, objects: plain}, "unmanaged"},
		"a protected derived one":           {situation{change: sample.Change(sample.OperatorGoes), protected: true, objects: derived}, "allowed"},
		"true accepts that":                 {situation{change: sample.Change(sample.OperatorGoes), protected: true, override: "true", objects: plain}, "overridden"},
		"another value accepts nothing":     {situation{change: strand, override: "yes", objects: plain}, "unreadable"},
		"the override of a CRD that goes":   {situation{change: erase, crdOverride: "erase", objects: plain, claim: none}, "overridden"},
		"that of a CRD that stays":          {situation{change: strand, crdOverride: "erase", objects: plain}, "unreadable"},
		"an own object":                     {situation{change: sample.Change(sample.CRDGoes, own), objects: plain, claim: none}, "allowed"},
		"an own object with a finalizer":    {situation{change: sample.Change(sample.OperatorGoes, own), objects: finalized, claim: none}, "undeletable"},
		"that, with a pre-delete hook":      {situation{change: sample.Change(sample.OperatorGoes, own, hookRuns), objects: finalized, claim: none}, "allowed"},
		"a hook excuses no user's object":   {situation{change: sample.Change(sample.OperatorGoes, hookRuns), objects: finalized}, "undeletable"},
		"a derived object":                  {situation{change: erase, objects: derived, claim: none}, "allowed"},
		"a derived one with a finalizer":    {situation{change: erase, objects: []model.Object{sample.Widget("w", sample.ChildOf("v1", "Pod"), sample.Finalized)}}, "erased"},
		"one that owns a volume claim":      {situation{change: erase, objects: derived, claim: model.Found("shop/data")}, "erased"},
		"one whose claims are unobserved":   {situation{change: erase, objects: derived, claim: forbidden}, "unobserved"},
		"claims matter only to an erasure":  {situation{change: strand, objects: derived, claim: forbidden}, "allowed"},
	} {
		if got := outcome(tc.judge()); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestOneDependentRefusesAlthoughClaimsAreUnobserved(t *testing.T) {
	objects := []model.Object{sample.Widget("report", sample.ChildOf("v1", "Pod")), sample.Widget("w")}
	v := situation{change: sample.Change(sample.CRDGoes), objects: objects, claim: forbidden}.judge()
	if outcome(v) != "erased" || v.Complete() {
		t.Errorf("got %s, complete: %t", outcome(v), v.Complete())
	}
}

func TestFailures(t *testing.T) {
	for name, tc := range map[string]struct {
		failure        verdict.Failure
		override, want string
	}{
		"an unknown impact":       {verdict.UnknownImpact, "", "unobserved"},
		"with true":               {verdict.UnknownImpact, "true", "unobserved"},
		"with erase":              {verdict.UnknownImpact, "erase", "unobserved"},
		"with erase-unsaved":      {verdict.UnknownImpact, "erase-unsaved", "overridden"},
		"a record, with that":     {verdict.UnreadableSource, "erase-unsaved", "overridden"},
		"no pass, even with that": {verdict.CannotPass, "erase-unsaved", "unobserved"},
	} {
		if got := outcome(verdict.Failed(model.Removal{Override: model.Override{Value: tc.override}}, tc.failure, forbidden)); got != tc.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOnlyDeleting(t *testing.T) {
	deleting := sample.Widget("going", func(object *model.Object) { object.Deleting = true })
	failing := erasing(deleting)
	failing.listFails = true
	for name, tc := range map[string]struct {
		situation situation
		want      bool
	}{
		"no dependents":     {erasing(), false},
		"all being deleted": {erasing(deleting), true},
		"one that stays":    {erasing(deleting, sample.Widget("w")), false},
		"a failed list":     {failing, false},
	} {
		if got := tc.situation.judge().OnlyDeleting(); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhatIsSaved(t *testing.T) {
	own := sample.DeletesByName("w")
	hookRuns := func(change *model.Change) { change.PreDeleteHookRuns = true }
	plain := sample.Widget("w")
	for name, tc := range map[string]struct {
		situation situation
		object    model.Object
		want      model.Need
	}{
		"a dependent":                    {situation{change: sample.Change(sample.CRDGoes), override: "erase"}, plain, model.MustBeSaved},
		"with erase-unsaved":             {situation{change: sample.Change(sample.CRDGoes), override: "erase-unsaved"}, plain, model.MustBeSaved},
		"in warn mode, or arriving late": {situation{change: sample.Change(sample.CRDGoes)}, plain, model.SavedIfItFits},
		"an own object":                  {situation{change: sample.Change(sample.CRDGoes, own), override: "erase"}, plain, model.SavedIfItFits},
		"one whose CRD stays":            {situation{change: sample.Change(sample.OperatorGoes, own)}, plain, model.SavedIfItFits},
		"a derived one":                  {situation{change: sample.Change(sample.CRDGoes), override: "erase"}, sample.Widget("w", sample.ChildOf("v1", "Pod")), model.SavedLast},
		"one that is only stranded":      {situation{change: sample.Change(sample.ServiceGoes), override: "erase"}, plain, model.Precaution},
		"one that a hook may wipe":       {situation{change: sample.Change(sample.OperatorGoes, hookRuns), override: "erase"}, plain, model.MustBeSaved},
	} {
		tc.situation.objects = []model.Object{tc.object}
		finding := tc.situation.judge().Findings[0]
		if got := finding.Need(finding.Evaluate(tc.object)); got != tc.want || finding.MaySave() != (got != model.NotSaved) {
			t.Errorf("%s: got %d, and may save: %t", name, got, finding.MaySave())
		}
	}
}

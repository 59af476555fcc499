package orphan

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

var serviceKind = model.FinalizedKinds[0]

// holdersOf has the widgets' CRD, and the sample operator with some rules in a namespace, or in all for "".
func holdersOf(kind *model.CRD, boundIn string, rules ...rbacv1.PolicyRule) *Holders {
	h := &Holders{Kind: kind, Config: config.Default(), CRDs: []*model.CRD{sample.CRD()}, Rights: sample.Rights(boundIn, rules...)}
	h.Suspects = operator.Suspects(h.Rights.Candidates([]model.Workload{sample.Operator()}, h.Config), kind, "lifeguard")
	return h
}

func (h *Holders) with(change func(*Holders)) *Holders {
	change(h)
	return h
}

func TestWhoseAFinalizerIsAndWhoMayHaveItRemoved(t *testing.T) {
	const own, unknown, drivers = "example.com/clean-up", "unknown.test/x", "external-provisioner.volume.kubernetes.io/finalizer"
	widgets := sample.CRD()
	services := sample.Writes("", "services")
	ruledOut := func(h *Holders) { h.RuledOut = []string{"deployment/system/operator"} }
	ships := func(state model.State) func(*Holders) {
		return func(h *Holders) { h.Shipped = map[model.ObjectRef]model.State{sample.Operator().Ref(): state} }
	}
	byUser := func(h *Holders) {
		rbac := sample.RBAC("", sample.Controls())
		rbac.Bindings[0].Subjects = []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "platform"}}
		h.Rights = operator.NewRights(rbac)
	}
	for name, tc := range map[string]struct {
		holders   *Holders
		finalizer string
		want      Standing
		// removedBy are the requests that remove it: of everything, its kind, its Namespace, and of it by name.
		removedBy string
	}{
		"its operator is gone":             {holdersOf(widgets, ""), own, Departed, "all kind namespace name"},
		"it runs":                          {holdersOf(widgets, "", sample.Controls()), own, Running, ""},
		"that cannot be overruled":         {holdersOf(widgets, "", sample.Controls()).with(ruledOut), own, Running, ""},
		"it has rights only elsewhere":     {holdersOf(widgets, "other", sample.Controls()), own, Departed, "all kind namespace name"},
		"a wildcard":                       {holdersOf(widgets, "", sample.Writes("*", "*")), own, Unsure, ""},
		"one that the user rules out":      {holdersOf(widgets, "", sample.Writes("*", "*")).with(ruledOut), own, Departed, "all kind namespace name"},
		"one whose chart lacks the CRD":    {holdersOf(widgets, "", sample.Writes("*", "*")).with(ships(model.Absent)), own, Departed, "all kind namespace name"},
		"one whose chart ships it":         {holdersOf(widgets, "", sample.Writes("*", "*")).with(ships(model.Present)), own, Running, ""},
		"a user has its rights":            {holdersOf(widgets, "").with(byUser), own, Outside, "kind namespace name"},
		"an add-on's CRD":                  {holdersOf(sample.CRD(func(crd *model.CRD) { crd.AddOn = true }), ""), own, Outside, "kind namespace name"},
		"another's, on a custom resource":  {holdersOf(widgets, ""), unknown, Untied, "namespace name"},
		"the same, beside its operator":    {holdersOf(widgets, "", sample.Controls()), unknown, Untied, ""},
		"on a Service, of a gone operator": {holdersOf(serviceKind, ""), own, Departed, "all kind namespace name"},
		"of a running one":                 {holdersOf(serviceKind, "", sample.Controls(), services), own, Running, ""},
		"of an add-on":                     {holdersOf(serviceKind, "").with(byUser), own, Outside, "name"},
		"of a vendor whose operator runs":  {holdersOf(serviceKind, "").with(func(h *Holders) { h.Operated = sets.New(widgets.Name) }), own, Untied, "kind namespace name"},
		"of a dead webhook's":              {holdersOf(serviceKind, "").with(func(h *Holders) { h.DeadWebhooks = []string{"a.unknown.test"} }), unknown, Departed, "all kind namespace name"},
		"of nobody's":                      {holdersOf(serviceKind, ""), unknown, Untied, "kind namespace name"},
		"beside a nameless writer":         {holdersOf(serviceKind, "", services), unknown, Untied, ""},
		"beside another group's operator":  {holdersOf(serviceKind, "", sample.Controls(), services), unknown, Untied, "kind namespace name"},
		"a storage driver's":               {holdersOf(serviceKind, ""), drivers, Untied, "name"},
		"an attacher's":                    {holdersOf(serviceKind, ""), "external-attacher/disk", Untied, "name"},
		"one that is only called so":       {holdersOf(serviceKind, ""), "kubernetes", Untied, "kind namespace name"},
		"a name that the user overrules":   {holdersOf(serviceKind, "", sample.Controls(), services).with(ruledOut).with(func(h *Holders) { h.Operated = sets.New(widgets.Name) }), own, Untied, "kind namespace name"},
		"Kubernetes' own":                  {holdersOf(serviceKind, ""), model.LoadBalancerCleanup, Kubernetes, ""},
	} {
		holder := tc.holders.Of(tc.finalizer, types.NamespacedName{Namespace: "shop", Name: "a"})
		var removedBy []string
		for i, request := range []Request{{Mandate: Everything}, {Mandate: OneKind}, {Mandate: OneNamespace}, {Mandate: Everything, Named: []string{tc.finalizer}}} {
			if tc.holders.MayRemove(request, tc.finalizer, holder, []string{tc.finalizer}) {
				removedBy = append(removedBy, []string{"all", "kind", "namespace", "name"}[i])
			}
		}
		if got := strings.Join(removedBy, " "); holder.Standing != tc.want || got != tc.removedBy {
			t.Errorf("%s: got %+v, removed by %q", name, holder, got)
		}
	}
}

func TestNamingABuiltInKindRemovesNoUnknownFinalizerBesideAnother(t *testing.T) {
	h := holdersOf(serviceKind, "")
	both := []string{"example.com/clean-up", "backup.test/copy"}
	if h.MayRemove(Request{Mandate: OneKind}, both[1], h.Of(both[1], types.NamespacedName{}), both) {
		t.Error("it is removed")
	}
}

package impact_test

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func clusterWith(crd *model.CRD, rules ...rbacv1.PolicyRule) impact.Cluster {
	return impact.Cluster{CRDs: []*model.CRD{crd}, Rights: sample.Rights("", rules...), Config: config.Default()}
}

// describe is the harms to an object, and what sort of object it is.
func describe(effect impact.Effect) string {
	words := effect.Harm.Words()
	for _, sort := range []struct {
		is   bool
		word string
	}{{effect.Own, "own"}, {effect.Derived, "derived"}, {effect.Foreign, "foreign"}} {
		if sort.is {
			words = append(words, sort.word)
		}
	}
	return strings.Join(words, " ")
}

func TestEffects(t *testing.T) {
	const unaffected = "the CRD is not affected"
	ships := func(change *model.Change) { change.Shipped = sets.New(sample.CRD().Name) }
	mayShip := func(change *model.Change) { change.MayShipMore = true }
	drops := func(change *model.Change) { change.Drops = []model.Drop{{Owners: change.Owners, Pruning: true}} }
	noOwner := func(change *model.Change) { change.Owners = nil }
	kept := func(object *model.Object) { object.Marks[0].OnPrune = model.Keep }
	plain := sample.Widget("w")
	finalized := sample.Widget("w", sample.Finalized)
	marked := sample.MarkedBy(sample.Release)
	controlled := clusterWith(sample.CRD(), sample.Controls())
	wildcard := clusterWith(sample.CRD(), sample.Writes("*", "*"))
	converting := clusterWith(sample.CRD(sample.Converting))
	uncovered := clusterWith(sample.CRD())
	uncovered.Config.APIGroups = []string{"other.example"}
	bookkeeping := clusterWith(sample.CRD())
	bookkeeping.Config.Bookkeeping = []config.Bookkeeping{{CRD: sample.CRD().Name}}

	for name, tc := range map[string]struct {
		cluster impact.Cluster
		change  model.Change
		object  model.Object
		want    string
	}{
		"nothing goes":                    {controlled, sample.Change(), finalized, unaffected},
		"the CRD goes":                    {controlled, sample.Change(sample.CRDGoes), plain, "erased"},
		"a Terminating CRD goes again":    {clusterWith(sample.CRD(sample.Terminating)), sample.Change(sample.CRDGoes), plain, unaffected},
		"a CRD outside apiGroups":         {uncovered, sample.Change(sample.CRDGoes), plain, unaffected},
		"the conversion Service goes":     {converting, sample.Change(sample.ServiceGoes), plain, "unreadable"},
		"a Service that converts nothing": {controlled, sample.Change(sample.ServiceGoes), plain, unaffected},
		"the controller goes":             {controlled, sample.Change(sample.OperatorGoes), finalized, "undeletable"},
		"it goes, without a finalizer":    {controlled, sample.Change(sample.OperatorGoes), plain, ""},
		"a wildcard workload goes":        {wildcard, sample.Change(sample.OperatorGoes), finalized, unaffected},
		"one that ships the CRD":          {wildcard, sample.Change(sample.OperatorGoes, ships), finalized, "undeletable"},
		"a tenant's Namespace goes":       {controlled, sample.Change(sample.NamespaceGoes), plain, unaffected},
		"the operator's Namespace goes":   {controlled, sample.Change(sample.NamespaceGoes, sample.OperatorGoes), plain, "erased"},
		"that of the CRD's Owner":         {clusterWith(sample.CRD(sample.OfRelease)), sample.Change(sample.NamespaceGoes), plain, "erased"},
		"that of one that may ship it":    {wildcard, sample.Change(sample.NamespaceGoes, sample.OperatorGoes, mayShip), plain, "erased"},
		"in the manifest":                 {converting, sample.Change(sample.ServiceGoes, sample.DeletesByName("w")), plain, "erased unreadable own"},
		"in the manifest, but taken over": {converting, sample.Change(sample.ServiceGoes, sample.DeletesByName("w")), sample.Widget("w", sample.MarkedBy(sample.Other)), "erased unreadable foreign"},
		"marked, but not in the manifest": {controlled, sample.Change(sample.CRDGoes), sample.Widget("w", marked), "erased"},
		"dropped by an upgrade":           {controlled, sample.Change(sample.CRDGoes, drops), sample.Widget("w", marked), "erased own"},
		"dropped, but kept":               {controlled, sample.Change(sample.CRDGoes, drops), sample.Widget("w", marked, kept), "erased"},
		"no Owner makes nothing own":      {controlled, sample.Change(sample.CRDGoes, noOwner, drops), plain, "erased"},
		"bookkeeping":                     {bookkeeping, sample.Change(sample.CRDGoes), plain, "erased own"},
		"a report on a pod":               {controlled, sample.Change(sample.CRDGoes), sample.Widget("w", sample.ChildOf("v1", "Pod")), "erased derived"},
		"one with another owner too":      {controlled, sample.Change(sample.CRDGoes), sample.Widget("w", sample.ChildOf("v1", "Pod"), sample.ChildOf("v1", "Secret")), "erased"},
	} {
		got := unaffected
		for _, affected := range impact.Affected(&tc.change, tc.cluster) {
			effect := affected.Evaluate(tc.object)
			got = describe(effect)
			if effect.Harm.Without(affected.Possible()) != 0 {
				t.Errorf("%s: the object is %s, but only %s is possible", name, effect.Harm, affected.Possible())
			}
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestACRDWithARunningOperatorDidNotComeWithAnother(t *testing.T) {
	change := sample.Change(sample.NamespaceGoes, sample.OperatorGoes, func(change *model.Change) { change.MayShipMore = true })
	cluster := clusterWith(sample.CRD(), sample.Writes("*", "*"))
	cluster.Workloads = []model.Workload{{Ties: model.Ties{Marks: sample.Marks(sample.Other)}, Running: true}}
	cluster.Config.Releases = []config.Release{{Namespace: sample.Other.Namespace, Name: sample.Other.Name, Controls: []string{sample.CRD().Name}}}
	if got := impact.Affected(&change, cluster); len(got) > 0 {
		t.Errorf("got %v", got)
	}
}

func TestTheSearchIsNarrowedToANamespace(t *testing.T) {
	local := impact.Cluster{CRDs: []*model.CRD{sample.CRD()}, Rights: sample.Rights("shop", sample.Controls()), Config: config.Default()}
	for name, tc := range map[string]struct {
		cluster impact.Cluster
		change  model.Change
		want    string
	}{
		"a controller of one namespace": {local, sample.Change(sample.OperatorGoes), "shop"},
		"that, and its CRD":             {local, sample.Change(sample.OperatorGoes, sample.CRDGoes), ""},
		"a Namespace alone":             {clusterWith(sample.CRD(sample.OfRelease)), sample.Change(sample.NamespaceGoes), "shop"},
		"a controller of all":           {clusterWith(sample.CRD(), sample.Controls()), sample.Change(sample.OperatorGoes, sample.NamespaceGoes), ""},
	} {
		if got := impact.Affected(&tc.change, tc.cluster)[0].Namespace(); got != tc.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

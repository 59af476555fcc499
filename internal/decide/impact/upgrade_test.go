package impact_test

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

// ofRelease has Helm's marks on the operator, its rights, its Service and its CRD.
func ofRelease(w *world) {
	marks := sample.Marks(sample.Release)
	w.operator.Marks = slices.Clone(marks)
	w.crd.Marks = slices.Clone(marks)
	w.rbac.Roles[0].Marks = marks
	w.rbac.Bindings[0].Marks = marks
	for i := range w.services {
		w.services[i].Marks = marks
	}
}

// chart is a new manifest. It starts as the release is.
type chart struct {
	workloads []model.Workload
	rbac      model.RBAC
	others    []model.ObjectRef
	services  []model.ManifestService
	converter types.NamespacedName
}

func (c chart) manifest() model.Manifest {
	listed := c.others
	for _, workload := range c.workloads {
		listed = append(listed, workload.Ref())
	}
	for i := range c.rbac.Roles {
		listed = append(listed, c.rbac.Roles[i].Node().ObjectRef, c.rbac.Bindings[i].Node().ObjectRef)
	}
	return model.Manifest{Release: sample.Release, Objects: model.Listed(listed...), Workloads: c.workloads, Services: c.services, RBAC: c.rbac}
}

func TestAnUpgradeIsJudgedByWhatRemains(t *testing.T) {
	crd := sample.CRD().Node().ObjectRef
	service := model.Service{NamespacedName: sample.Service}.Node().ObjectRef
	adds := func(port int32) func(*chart) {
		return func(c *chart) {
			c.services = []model.ManifestService{{Namespace: "system", Name: "new", Selector: c.workloads[0].PodLabels, Ports: []int32{port}}}
		}
	}
	rename := func(c *chart) { c.workloads[0].Name = "renamed" }
	noWorkload := func(c *chart) { c.workloads = nil }
	grants := func(rules ...rbacv1.PolicyRule) func(*chart) {
		return func(c *chart) { c.rbac = sample.RBAC("", rules...) }
	}
	repoints := grants(sample.Controls(), sample.Writes(model.CRDKind.Group, "customresourcedefinitions"))
	lists := func(refs ...model.ObjectRef) func(*chart) { return func(c *chart) { c.others = refs } }
	plain := func() *world { return newWorld(ofRelease) }
	converts := func() *world { return newWorld(converting, ofRelease) }
	foreignCRD := func(w *world) { w.crd.Marks = nil }
	for name, tc := range map[string]struct {
		world   *world
		changes []func(*chart)
		want    string
		reads   bool
	}{
		"nothing changes":             {plain(), nil, "", false},
		"the workload goes":           {plain(), []func(*chart){noWorkload}, "undeletable", true},
		"it is renamed":               {converts(), []func(*chart){rename}, "", true},
		"it gets another account":     {plain(), []func(*chart){func(c *chart) { c.workloads[0].ServiceAccount = "other" }}, "undeletable", true},
		"only a client remains":       {plain(), []func(*chart){rename, grants(sample.Writes(sample.Group, "widgets"))}, "undeletable", true},
		"it gives up the status":      {plain(), []func(*chart){grants(sample.Writes(sample.Group, "widgets"))}, "", false},
		"it gets wildcards":           {plain(), []func(*chart){grants(sample.Writes("*", "*"))}, "", false},
		"it loses its rule":           {plain(), []func(*chart){grants()}, "undeletable", true},
		"its rights are dropped":      {plain(), []func(*chart){func(c *chart) { c.rbac = model.RBAC{} }}, "undeletable", true},
		"they were never the chart's": {newWorld(marked(sample.Release)), []func(*chart){func(c *chart) { c.rbac = model.RBAC{} }}, "", false},
		"its role is renamed": {plain(), []func(*chart){func(c *chart) {
			c.rbac.Roles[0].Name = "renamed"
			c.rbac.Bindings[0].RoleRef.Name = "renamed"
		}}, "", false},
		"its role becomes aggregated":     {plain(), []func(*chart){grants(), func(c *chart) { c.rbac.Roles[0].Aggregation = &rbacv1.AggregationRule{} }}, "", false},
		"it keeps the widget's namespace": {plain(), []func(*chart){func(c *chart) { c.rbac.Bindings[0].Namespace = "system" }}, "", true},
		"it keeps only another":           {plain(), []func(*chart){func(c *chart) { c.rbac.Bindings[0].Namespace = "shop" }}, "undeletable", true},
		"the CRD goes":                    {plain(), []func(*chart){lists()}, "erased", true},
		"it has keep":                     {newWorld(ofRelease, func(w *world) { w.crd.Marks[0].OnPrune = model.Keep }), []func(*chart){lists()}, "", false},
		"the Service goes":                {converts(), []func(*chart){lists(crd)}, "unreadable", true},
		"the CRD gets another":            {converts(), []func(*chart){lists(crd), func(c *chart) { c.converter.Name = "new" }}, "", true},
		"that of a CRD from crds/":        {newWorld(converting, ofRelease, foreignCRD), []func(*chart){lists()}, "unreadable", true},
		"that one is renamed":             {newWorld(converting, ofRelease, foreignCRD), []func(*chart){lists(), adds(443), repoints}, "", true},
		"but nothing repoints the CRD":    {newWorld(converting, ofRelease, foreignCRD), []func(*chart){lists(), adds(443)}, "unreadable", true},
		"the new one is for metrics":      {newWorld(converting, ofRelease, foreignCRD), []func(*chart){lists(), adds(8080), repoints}, "unreadable", true},
	} {
		next := chart{workloads: []model.Workload{tc.world.operator}, rbac: sample.RBAC("", sample.Controls()), others: []model.ObjectRef{crd, service}, converter: sample.Service}
		for _, change := range tc.changes {
			change(&next)
		}
		lineage := tc.world.lineage()
		change := model.NewChange(sample.Release)
		tc.world.spread(lineage.Upgrade(next.manifest(), &change))
		lineage.LoseServices(&change)
		lineage.Reconvert(next.manifest(), &change, func(string) types.NamespacedName { return next.converter })
		if got, reads := harmTo(lineage, &change), lineage.UpgradeMightHarm(next.manifest()); got != tc.want || reads != tc.reads {
			t.Errorf("%s: got %q, want %q; it needs reads: %t", name, got, tc.want, reads)
		}
	}
}

func TestATenantsMarksDoNotHoldUpAnUpgrade(t *testing.T) {
	if newWorld(confined, marked(sample.Other)).lineage().UpgradeMightHarm(model.Manifest{Release: sample.Other}) {
		t.Error("the tenant's workload counts as dropped")
	}
}

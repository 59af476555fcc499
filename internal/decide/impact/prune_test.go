package impact_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestPrunes(t *testing.T) {
	const noPrune, recreated = "no prune", "may be recreated"
	operatorRef := sample.Operator().Ref()
	second := sample.Operator()
	second.Name = "second"
	second.Program = "another"
	beside := func(owner model.Owner, program string) func(*world) {
		return func(w *world) {
			w.others = []model.Workload{second}
			w.others[0].Marks = sample.Marks(owner)
			w.others[0].Program = program
		}
	}
	lists := func(i *model.Installer) { i.Inventory[second.Ref()] = model.Installed{} }
	announces := func(i *model.Installer) {
		i.Sync = model.Announced
		i.Inventory[operatorRef] = model.Installed{Extraneous: true, Pruned: true}
	}
	reconciles := func(i *model.Installer) { i.Sync = model.Unannounced }
	forces := func(i *model.Installer) { i.Replaces = true }
	argo := func(changes ...func(*model.Installer)) func(*world) { return installed(application, changes...) }
	flux := func(changes ...func(*model.Installer)) func(*world) {
		return installed(kustomization, append(changes, reconciles)...)
	}
	byArgo, byFlux := marked(bareName), marked(kustomization.Owners...)
	for name, tc := range map[string]struct {
		world *world
		want  string
	}{
		"Argo CD announces it":            {newWorld(byArgo, argo(announces)), "undeletable"},
		"even with Replace":               {newWorld(byArgo, argo(announces, forces)), "undeletable"},
		"it announces none":               {newWorld(byArgo, argo(func(i *model.Installer) { i.Sync = model.Announced })), noPrune},
		"it has not announced yet":        {newWorld(byArgo, argo(func(i *model.Installer) { i.Sync = model.Announcing })), "undeletable"},
		"a workload is yet to be created": {newWorld(byArgo, argo(announces, lists)), recreated},
		"another controller stays":        {newWorld(byArgo, beside(bareName, "another"), argo(announces, lists)), ""},
		"a tenant's workload":             {newWorld(confined, byArgo, argo(announces)), noPrune},
		"Prune=false":                     {newWorld(byArgo, func(w *world) { w.operator.Marks[0].OnPrune = model.Keep }, argo(announces)), noPrune},
		"Flux":                            {newWorld(byFlux, converting, flux()), "unreadable undeletable"},
		"with force":                      {newWorld(byFlux, flux(forces)), recreated},
		"with force on the workload":      {newWorld(byFlux, func(w *world) { w.operator.Marks[0].Replace = true }, flux()), recreated},
		"it has just applied another":     {newWorld(byFlux, beside(kustomization.Owners[0], "another"), flux()), ""},
		"one that it may prune next":      {newWorld(byFlux, beside(kustomization.Owners[0], "another"), flux(lists)), "undeletable"},
		"the same program runs elsewhere": {newWorld(byFlux, beside(sample.Other, ""), flux()), ""},
	} {
		lineage := tc.world.lineage()
		installer := slices.Collect(maps.Values(tc.world.contents))[0]
		node := tc.world.operator.Node()
		change := model.NewChange()
		got := noPrune
		if installer.MayDeleteWorkload(operatorRef) && lineage.Prune(installer, node, &change) {
			change.Heirs = lineage.PruneHeirs(installer, &change)
			got = harmTo(lineage, &change)
			if lineage.MayRecreate(installer, node) {
				got = recreated
			}
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

package impact_test

import (
	"fmt"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestGuardedReleases(t *testing.T) {
	crdOfRelease := func(w *world) { sample.OfRelease(w.crd) }
	serviceOfRelease := func(w *world) { w.services[0].Marks = sample.Marks(sample.Release) }
	noRights := func(w *world) { w.rbac.Roles[0].Rules = nil }
	ownerOfRelease := pkg
	ownerOfRelease.Marks = sample.Marks(sample.Release)
	for name, tc := range map[string]struct {
		world *world
		want  string
	}{
		"of a CRD":                     {newWorld(noRights, crdOfRelease), "[system/operator] [] [system] [system]"},
		"of a conversion Service":      {newWorld(noRights, converting, serviceOfRelease), "[system/operator] [] [system] [system]"},
		"of a workload behind one":     {newWorld(noRights, converting, marked(sample.Other)), "[shop/app] [] [shop system] [shop system]"},
		"of an operator":               {newWorld(marked(sample.Other)), "[shop/app] [] [shop system] [shop system]"},
		"of an owner of one":           {newWorld(ownedBy(ownerOfRelease)), "[system/operator] [] [system] [system]"},
		"of a workload without rights": {newWorld(noRights, marked(sample.Other)), "[] [] [] []"},
		"none":                         {newWorld(), "[] [] [] [system]"},
		"a tenant's own":               {newWorld(confined, marked(sample.Release)), "[system/operator] [] [system] [system]"},
		"one that a tenant names":      {newWorld(confined, marked(sample.Other)), "[] [shop/app] [] [system]"},
		"an ignored one":               {newWorld(noRights, crdOfRelease, func(w *world) { w.config = sample.Config(config.Release{Ignore: true}) }), "[] [] [] []"},
		"lifeguard's own": {newWorld(marked(sample.Release), func(w *world) {
			w.operator.ServiceAccount = names.Product
			w.grant("system", names.Product, sample.Controls())
		}), "[] [] [] []"},
	} {
		guarded := tc.world.lineage().Guarded()
		if got := fmt.Sprint(guarded.Releases, guarded.ClaimedReleases, guarded.Namespaces, guarded.OperatorNamespaces); got != tc.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestGuardedOwners(t *testing.T) {
	narrowed := func(w *world) { w.config.APIGroups = []string{sample.Group} }
	for name, tc := range map[string]struct {
		world                        *world
		owners, claimed, apps, reads string
	}{
		"none":                       {world: newWorld()},
		"a chain":                    {world: newWorld(ownedBy(revision), with(provider)), owners: "Provider provider, Provider revision", reads: "Provider"},
		"one that may not be listed": {world: newWorld(ownedBy(revision), with(provider), narrowed), owners: "Provider revision"},
		"an owner that is gone":      {world: newWorld(func(w *world) { w.operator.OwnerReferences = referencesTo(pkg) }), reads: "Package"},
		"a tenant's reference":       {world: newWorld(confined, ownedBy(provider)), reads: "Provider"},
		"an Application":             {world: newWorld(marked(bareName), installed(application), narrowed), owners: "Application argocd/app", apps: "app", reads: "Application"},
		"one that a tenant names":    {world: newWorld(confined, marked(bareName), installed(application)), claimed: "Application argocd/app", apps: "app", reads: "Application"},
		"one that is elsewhere":      {world: newWorld(marked(bareName)), reads: "Application"},
		"a HelmRelease":              {world: newWorld(marked(helmRelease.Owners...), installed(helmRelease)), reads: "HelmRelease"},
	} {
		guarded := tc.world.lineage().Guarded()
		got := []string{titles(guarded.Owners), titles(guarded.ClaimedOwners), strings.Trim(fmt.Sprint(guarded.Applications), "[]"), strings.Join(tc.world.requested, " ")}
		if diff := gocmp.Diff([]string{tc.owners, tc.claimed, tc.apps, tc.reads}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if got := titles(guarded.Workloads); got != "Deployment system/operator" {
			t.Errorf("%s: the operators are %s", name, got)
		}
	}
}

func TestMightHarm(t *testing.T) {
	lineage := newWorld(converting, ownedBy(pkg), with(next)).lineage()
	for ref, want := range map[model.ObjectRef]bool{
		{GroupKind: model.CRDKind, Namespace: "any", Name: sample.CRD().Name}:          true,
		{GroupKind: model.ServiceKind, Namespace: "system", Name: sample.Service.Name}: true,
		{GroupKind: model.ServiceKind, Namespace: "shop", Name: sample.Service.Name}:   false,
		sample.Operator().Ref(): true,
		pkg.ObjectRef:           true,
		next.ObjectRef:          false,
	} {
		if got := lineage.MightHarm([]model.ObjectRef{ref}); got != want {
			t.Errorf("%s: got %t", ref.Title(), got)
		}
	}
}

func TestOnlyAWideOperatorsOwnersMakeAGap(t *testing.T) {
	fails := func(kind schema.GroupKind) func(*world) { return func(w *world) { w.unlisted = kind } }
	for name, tc := range map[string]struct {
		world *world
		want  bool
	}{
		"all is listed": {newWorld(ownedBy(pkg)), false},
		"an owner":      {newWorld(ownedBy(pkg), fails(packageKind)), true},
		"an installer":  {newWorld(marked(bareName), fails(model.ApplicationKind)), true},
		"a tenant's":    {newWorld(confined, ownedBy(pkg), fails(packageKind)), false},
	} {
		if _, got := tc.world.lineage().Gap(); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestManagersAndUIDs(t *testing.T) {
	w := newWorld(marked(bareName), installed(application), ownedBy(pkg))
	lineage, change := w.delete(application.Node)
	change.Add(next)
	node := w.operator.Node()
	if got := titles(lineage.Managers(node)); got != "Application argocd/app" || !lineage.Installs(application.Node, node) || lineage.Installs(pkg, node) {
		t.Errorf("the managers are %s", got)
	}
	if got := fmt.Sprint(lineage.UIDs(change)); got != "[Application argocd/app operator]" {
		t.Errorf("got %s", got)
	}
}

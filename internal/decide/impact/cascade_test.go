package impact_test

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

var (
	provider = newNode(providerKind, "", "provider")
	revision = newNode(providerKind, "", "revision", provider)
	pkg      = newNode(packageKind, "system", "v1")
	next     = newNode(packageKind, "system", "v2")

	application   = newInstaller(newNode(model.ApplicationKind, "argocd", "app"), sample.Operator().Ref())
	bareName      = model.NewOwner(model.ApplicationOwner, "", "app")
	kustomization = newInstaller(newNode(model.KustomizationKind, "flux", "infra"), sample.Operator().Ref(), sample.CRD().Node().ObjectRef)
	helmRelease   = model.Installer{
		Node: newNode(model.HelmReleaseKind, "flux", "hr"), Cascades: true, Target: "system",
		Owners: []model.Owner{model.NewOwner(model.HelmReleaseOwner, "flux", "hr")},
	}
)

func extraneous(i *model.Installer) {
	i.Inventory[sample.Operator().Ref()] = model.Installed{Extraneous: true}
}

func (w *world) delete(node model.Node) (*impact.Lineage, *model.Change) {
	lineage := w.lineage()
	change := model.NewChange()
	change.Add(node)
	w.spread(lineage.Cascade(&change))
	return lineage, &change
}

func TestWhatGoesWithAnOwner(t *testing.T) {
	role := newNode(schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}, "", "role")
	deleting := next
	deleting.Deleting = true
	replaced := pkg
	replaced.UID = "another"
	ownsCRD := func(owner model.Node) func(*world) {
		return func(w *world) { w.crd.OwnerReferences = referencesTo(owner) }
	}
	dangling := func(w *world) { w.operator.OwnerReferences = referencesTo(pkg, next) }
	unknownKind := func(w *world) {
		w.operator.OwnerReferences = referencesTo(pkg, newNode(schema.GroupKind{Kind: "Node"}, "", "n"))
	}
	ignored := func(w *world) { w.config = sample.Config(config.Release{Ignore: true}) }
	for name, tc := range map[string]struct {
		world   *world
		deleted model.Node
		want    string
	}{
		"the only owner":                      {newWorld(ownedBy(pkg)), pkg, "undeletable"},
		"that of a conversion webhook":        {newWorld(ownedBy(pkg), converting), pkg, "unreadable undeletable"},
		"an owner with a successor":           {newWorld(ownedBy(pkg, next)), pkg, ""},
		"one whose successor is going too":    {newWorld(ownedBy(pkg, deleting)), pkg, "undeletable"},
		"one whose successor is gone":         {newWorld(with(pkg), dangling), pkg, "undeletable"},
		"one beside an owner that is unknown": {newWorld(with(pkg), unknownKind), pkg, ""},
		"another object of the owner's name":  {newWorld(ownedBy(pkg)), replaced, ""},
		"the owner of the owner":              {newWorld(ownedBy(revision), with(provider), ownsCRD(revision)), provider, "erased undeletable"},
		"a built-in owner of a CRD":           {newWorld(ownsCRD(role)), role, "erased"},
		"a namespaced owner of a CRD":         {newWorld(ownsCRD(pkg), with(pkg)), pkg, ""},
		"a tenant's own owner":                {newWorld(confined, ownedBy(pkg)), pkg, "undeletable"},
		"a tenant's cluster-scoped one":       {newWorld(confined, ownedBy(provider)), provider, ""},
		"the owner of an ignored release":     {newWorld(ownedBy(pkg), marked(sample.Release), ignored), pkg, ""},
		"the Namespace":                       {newWorld(), newNode(model.NamespaceKind, "", "system"), "erased undeletable"},
	} {
		if got := harmTo(tc.world.delete(tc.deleted)); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWhatGoesWithAnInstaller(t *testing.T) {
	byFlux := marked(kustomization.Owners...)
	crdByFlux := func(w *world) { w.crd.Marks = sample.Marks(kustomization.Owners...) }
	policy := func(policy model.Policy) func(*world) {
		return func(w *world) { w.operator.Marks[0].OnDelete = policy }
	}
	keepsAll := func(i *model.Installer) { i.OnDelete = model.Keep }
	wildcard := func(w *world) { w.rbac.Roles[0].Rules = []rbacv1.PolicyRule{sample.Writes("*", "*")} }

	tenants := newInstaller(newNode(model.ApplicationKind, "flux", "app"), sample.Operator().Ref())
	set := model.Installer{Node: newNode(model.ApplicationSetKind, "argocd", "set")}
	generated := application
	generated.OwnerReferences = referencesTo(set.Node)
	parent := newInstaller(newNode(model.KustomizationKind, "flux", "parent"), helmRelease.ObjectRef)
	child := helmRelease
	child.Marks = sample.Marks(parent.Owners...)
	for name, tc := range map[string]struct {
		world   *world
		deleted model.Node
		want    string
	}{
		"an Application":                    {newWorld(marked(bareName), installed(application)), application.Node, "undeletable"},
		"one that is named in full":         {newWorld(marked(tenants.Owners...), installed(tenants)), tenants.Node, "undeletable"},
		"a tenant's of the same name":       {newWorld(marked(bareName), installed(application), installed(tenants)), tenants.Node, ""},
		"one that does not cascade":         {newWorld(marked(bareName), installed(application, func(i *model.Installer) { i.Cascades = false })), application.Node, ""},
		"one that does not list it":         {newWorld(marked(bareName), installed(newInstaller(application.Node))), application.Node, ""},
		"one that it does not name":         {newWorld(installed(application)), application.Node, ""},
		"an object's opt-out":               {newWorld(marked(bareName), policy(model.Keep), installed(application)), application.Node, ""},
		"the installer's":                   {newWorld(marked(bareName), installed(application, keepsAll)), application.Node, ""},
		"an object that overrules that":     {newWorld(marked(bareName), policy(model.Delete), installed(application, keepsAll)), application.Node, "undeletable"},
		"an operator of one namespace":      {newWorld(confined, marked(bareName), installed(application)), application.Node, "undeletable"},
		"a tenant's, listed by its mark":    {newWorld(confined, marked(bareName), installed(application, extraneous)), application.Node, ""},
		"an extraneous one with wide reach": {newWorld(marked(bareName), installed(application, extraneous)), application.Node, "undeletable"},
		"an ApplicationSet":                 {newWorld(marked(bareName), installed(generated), installed(set)), set.Node, "undeletable"},
		"one that never deletes":            {newWorld(marked(bareName), installed(generated), installed(set, func(i *model.Installer) { i.Orphans = true })), set.Node, ""},
		"a Kustomization":                   {newWorld(byFlux, crdByFlux, installed(kustomization)), kustomization.Node, "erased undeletable"},
		"one that ships a wildcard's CRD":   {newWorld(byFlux, wildcard, installed(kustomization)), kustomization.Node, "undeletable"},
		"one that holds a HelmRelease":      {newWorld(marked(child.Owners...), installed(child), installed(parent)), parent.Node, "undeletable"},
		"the installer's Namespace":         {newWorld(byFlux, installed(kustomization)), newNode(model.NamespaceKind, "", "flux"), "undeletable"},
	} {
		if got := harmTo(tc.world.delete(tc.deleted)); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestOwnObjectsInWaves(t *testing.T) {
	widget := model.ObjectRef{GroupKind: sample.CRD().GroupKind(), Namespace: "system", Name: "w"}
	instances := newInstaller(newNode(model.ApplicationKind, "argocd", "instances"), widget)
	root := newInstaller(newNode(model.ApplicationKind, "argocd", "root"))
	child := application
	child.Marks = sample.Marks(root.Owners...)
	instances.Marks = child.Marks
	for wave, want := range map[int64]string{-1: "erased undeletable own", 0: "erased undeletable own", 1: "erased own"} {
		w := newWorld(marked(bareName), installed(application, func(i *model.Installer) { i.Inventory[widget] = model.Installed{Wave: wave} }))
		lineage, change := w.delete(application.Node)
		if got := harmTo(lineage, change, sample.MarkedBy(bareName)); got != want {
			t.Errorf("in wave %d: got %q", wave, got)
		}

		w = newWorld(marked(bareName), installed(child), installed(instances), installed(root, func(i *model.Installer) {
			i.Inventory[child.ObjectRef] = model.Installed{}
			i.Inventory[instances.ObjectRef] = model.Installed{Wave: wave}
		}))
		lineage, change = w.delete(root.Node)
		if got := harmTo(lineage, change, sample.MarkedBy(instances.Owners[0])); got != want {
			t.Errorf("in an Application of wave %d: got %q", wave, got)
		}
	}
}

func TestAnOperandDoesNotLookAfterItsOwnersKind(t *testing.T) {
	database := newNode(sample.CRD().GroupKind(), "system", "database")
	for _, deleted := range []model.Node{database, newNode(model.NamespaceKind, "", "system")} {
		if got := harmTo(newWorld(confined, ownedBy(database)).delete(deleted)); got != "" {
			t.Errorf("%s: got %q", deleted.Title(), got)
		}
	}
}

func TestAnOwnersFinalizerCleansUpWhatItOwns(t *testing.T) {
	finalized := pkg
	finalized.Finalizers = []string{"packages.example/clean-up"}
	owned := func(object *model.Object) { object.OwnerReferences = referencesTo(pkg) }
	for want, owner := range map[string]model.Node{"undeletable": pkg, "": finalized} {
		lineage, change := newWorld(ownedBy(owner)).delete(owner)
		if got := harmTo(lineage, change, owned); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnOrphaningDeleteTakesNothing(t *testing.T) {
	w := newWorld(ownedBy(pkg))
	change := model.NewChange()
	change.Add(pkg)
	cascade := w.lineage().Cascade(&change)
	cascade.Orphan(pkg.ObjectRef)
	w.spread(cascade)
	if got := titles(change.Sorted()); got != "Package system/v1" {
		t.Errorf("got %s", got)
	}
	if got := cascade.Detach(pkg)[0].Command; got != "kubectl delete package.packages.example/v1 --cascade=orphan -n system" {
		t.Errorf("got %s", got)
	}
}

func TestHelmsOwnVerdictDecidesOnItsHooks(t *testing.T) {
	_, change := newWorld(marked(helmRelease.Owners...), installed(helmRelease)).delete(helmRelease.Node)
	_, direct := newWorld(marked(bareName), installed(application)).delete(application.Node)
	if !change.HookUnknown || direct.HookUnknown {
		t.Errorf("a hook may run: %t for a HelmRelease, %t for an Application", change.HookUnknown, direct.HookUnknown)
	}
}

func TestWhoReplacesAnOwner(t *testing.T) {
	manager := func(rules ...rbacv1.PolicyRule) func(*world) {
		return func(w *world) {
			w.grant("olm", "manager", rules...)
			w.others = append(w.others, model.Workload{Namespace: "olm", ServiceAccount: "manager", Running: true})
		}
	}
	named := manager(sample.Writes(packageKind.Group, "packages", "packages/status"))
	wildcard := manager(sample.Writes("*", "*"))
	synced := pkg
	synced.Marks = sample.Marks(bareName)
	const account = "system:serviceaccount:olm:manager"
	for name, tc := range map[string]struct {
		world *world
		user  string
		owner model.Node
		want  bool
	}{
		"its controller":                    {newWorld(named), account, synced, true},
		"one with wildcards":                {newWorld(wildcard), account, pkg, true},
		"such a one that may be pruning it": {newWorld(wildcard), account, synced, false},
		"an account that no workload uses":  {newWorld(func(w *world) { w.grant("olm", "manager", sample.Writes("*", "*")) }), account, pkg, false},
		"a person":                          {newWorld(named), "admin", pkg, false},
		"the controller of an Application":  {newWorld(wildcard), account, application.Node, false},
	} {
		if got := tc.world.lineage().Replaces(tc.user, tc.owner); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package e2e

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestTheOverrideAcceptsOnlyWhatItSaysAndWorksOnce(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("override"))
		release := s.install([]string{kept(s.crd()), s.controller(), preDelete(configMap("hook"))}, s.widget("w", finalized))
		c.AwaitGuarded(s.name, s.name)
		before := c.Stored(s.group, "widgets")
		release.Override("yes")
		release.Helm("uninstall").Fails("allow-delete=yes was ignored", "allow-delete=true")
		release.Override("true")
		release.Helm("uninstall").OK()
		c.AwaitEvent("sh.helm.release.v1."+s.name+".v1", "Overridden", `User "admin"`)
		wantEqual(t, before, c.Stored(s.group, "widgets"))

		release = s.install([]string{s.crd(), s.controller()})
		c.AwaitGuarded(s.name, s.name)
		release.Helm("uninstall").Fails("erased and undeletable", "allow-delete=true", "allow-delete=erase")
		release.Override("erase")
		release.Helm("uninstall").OK()
		if !c.CRD("widgets." + s.group).Terminating {
			t.Fatal("the CRD was not deleted")
		}
	})
}

func TestAPassDoesNotOutliveItsCRD(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("stale"))
	release := s.install([]string{s.crd()})
	c.AwaitGuarded(s.name, s.name)
	release.Helm("uninstall", "--wait").OK()
	s.install([]string{s.crd()}, s.widget("w", ""))
	c.AwaitGuarded(s.name, s.name)
	c.Kubectl("delete", "crd/widgets."+s.group).Fails("would be erased")
}

func TestTheOperatorsNamespaceIsRefusedUpFront(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("home"))
	s.install([]string{s.crd(), s.controller()}, widget(s.group, "default", "elsewhere", finalized), s.widget("inside", ""))
	c.AwaitGuarded(s.name, s.name)
	remove := []string{"delete", "namespace", s.name, "--wait=false"}
	c.Kubectl(remove...).Fails("would be erased and undeletable", "default/elsewhere", s.name+"/inside")
	c.Kubectl("annotate", "namespace", s.name, "crd-lifeguard.io/allow-delete=true").OK()
	c.Kubectl(remove...).Fails("1 Widget object would be erased: " + s.name + "/inside")
	c.Kubectl("delete", "widgets."+s.group, "inside", "-n", s.name).OK()
	c.Kubectl("patch", "namespace", s.name, "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/wait"]}}`).OK()
	c.Kubectl(remove...).OK()

	// Once it is Terminating, nothing holds it up, override or not. The finalizer keeps it for that long.
	c.Kubectl("annotate", "namespace", s.name, "crd-lifeguard.io/allow-delete-").OK()
	c.Kubectl(remove...).OK().Omits("crd-lifeguard")
	c.AwaitGone("deployments", "-n", s.name)
	c.Kubectl("patch", "namespace", s.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
}

func TestObjectsInTheOperatorsNamespaceAreErasedWithIt(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	remove := func(s situation) harness.Result {
		c.AwaitGuarded(s.name, s.name)
		return c.Kubectl("delete", "namespace", s.name, "--dry-run=server")
	}
	named := newSituation(c, "named")
	wildcard := newSituation(c, "wildcard")
	named.install([]string{shipped(named.crd()), named.controller()}, named.widget("w", ""))
	remove(named).Fails("1 Widget object would be erased: named/w").Omits("stay")

	// Of a CRD whose operator runs elsewhere, it is only a tenant.
	wildcard.install([]string{shipped(wildcard.crd()), operator(wildcard.name, writes("*", "*"))}, widget(named.group, wildcard.name, "foreign", ""))
	remove(wildcard).OK()
	create(c, wildcard.widget("w", ""))
	remove(wildcard).Fails("1 Widget object would be erased: wildcard/w").Omits("stay", "foreign")
}

func TestWarnModeRefusesNothing(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard("mode: warn\n")
	for _, helm := range helms {
		s := newSituation(c.Using(helm), unique("warned"))
		release := s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		release.Helm("uninstall").OK("would refuse to uninstall release", "would be erased: "+s.name+"/w", "Saved 1 object as snapshot-")
		census.AwaitGone()
		wantEqual(t, 1, len(savedByServer(t, c, "widgets."+s.group)))
		c.AwaitEvent("sh.helm.release.v1."+s.name+".v1", "WouldRefuse", `User "admin"`)
	}

	release, bundle := installOperator(newOperator(c, "upgraded"))
	upgradeTo(release, bundle.Only("crd").String()).OK("would refuse to upgrade release")
	c.AwaitGone("deployments", "-n", release.Namespace)

	p := newPackages(c, "owned")
	owner := p.add("Version", "only", "")
	p.install(owner, "deployment")
	c.Kubectl("delete", owner, "-n", p.Name).OK("would refuse to delete Version")

	o := newOperator(c, "applied")
	applyOperator(o, o.Bundle())
	c.WithInput(o.Bundle().String()).Kubectl("delete", "-f", "-", "--wait=false", "--ignore-not-found").OK("would refuse to delete namespace", "would refuse to delete CRD")
}

func TestNamedGroupsNarrowBothRightsAndGuarding(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard("apiGroups: [inside.example]\n")
	inside := newSituation(c, "inside")
	outside := newSituation(c, "outside")
	unguarded := outside.install([]string{outside.crd(), outside.controller()}, outside.widget("w", ""))
	guarded := inside.install([]string{inside.crd(), inside.controller()}, inside.widget("w", ""))
	c.AwaitGuarded("inside", "inside")
	for _, resource := range []string{"secrets", "widgets.outside.example"} {
		c.Kubectl("auth", "can-i", "list", resource, "-A", "--as=system:serviceaccount:crd-lifeguard:crd-lifeguard").Fails("no")
	}
	guarded.Helm("uninstall").Fails("would be erased")
	unguarded.Helm("uninstall").OK()
}

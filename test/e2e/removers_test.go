package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// eraseCRD deletes a CRD with the override, and does not wait for it to go.
func eraseCRD(c *harness.Cluster, name string) {
	c.Helper()
	c.Kubectl("annotate", "--overwrite", "crd", name, "crd-lifeguard.io/allow-delete=erase").OK()
	c.Kubectl("delete", "crd", name, "--wait=false").OK()
}

// finalizeAtThirdSearch is an operator that takes a while: lifeguard must have waited for it twice.
func (s situation) finalizeAtThirdSearch(lifeguard *harness.Lifeguard, name string) {
	var searches atomic.Int32
	lifeguard.Proxy.Inject(s.c, harness.On(http.MethodGet, s.group+"/v1/widgets", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if searches.Add(1) == 3 {
			s.finalize(name)
		}
		forward.ServeHTTP(w, r)
	}))
}

func TestAnUninstallWaitsForDependentsThatAreBeingDeleted(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, lifeguard *harness.Lifeguard) {
		s, release := guardedWidgets(c, "patient")
		census := release.Census()
		c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name, "--wait=false").OK()
		release.Helm("uninstall").Fails("Being deleted already").Omits("timed out", "not fully in force")
		census.Intact()

		s.finalizeAtThirdSearch(lifeguard, "w")
		release.Helm("uninstall").OK()
		census.AwaitGone()
	})
}

func TestACRDIsGuardedWhoeverInstalledIt(t *testing.T) {
	c, _ := shared(t)
	plain := newSituation(c, unique("plain"))
	create(c, plain.crd(), plain.widget("w", ""))
	fromFolder := newSituation(c, unique("folder"))
	fromFolder.install([]string{shipped(fromFolder.crd())}, fromFolder.widget("w", ""))
	for _, s := range []situation{plain, fromFolder} {
		c.Kubectl("delete", "crd/widgets."+s.group).Fails("1 Widget object would be erased: "+s.name+"/w", "allow-delete=erase")
		c.AwaitEvent("widgets."+s.group, "Refused", "Widget objects still depend on it")
		c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name).OK()
	}
	c.Kubectl("delete", "crd/widgets."+plain.group).OK()

	create(c, fromFolder.widget("w", ""))
	eraseCRD(c, "widgets."+fromFolder.group)
	c.AwaitGone("crd", "widgets."+fromFolder.group)
}

func TestTheGarbageCollectorCannotEraseObjectsWithTheirCRD(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("collected"))
	// Lifeguard does not know this kind as an owner.
	c.Kubectl("create", "priorityclass", s.name).OK()
	create(c, withMetadata(s.crd(), childOf(c, s.name, "priorityclass/"+s.name)), s.widget("w", ""))
	c.Kubectl("delete", "priorityclass", s.name).OK()
	c.AwaitEvent("widgets."+s.group, "Refused", "Widget objects still depend on it")
	// It tries again by itself.
	c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name).OK()
	c.AwaitGone("crd", "widgets."+s.group)
}

func TestANamespaceIsGuardedWhoeverInstalledItsOperator(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("applied"))
	tenant := newSituation(c, unique("tenant"))
	create(c, s.crd(), s.controller(), workload("Deployment", tenant.name), widget(s.group, tenant.name, "theirs", finalized))
	remove := func(namespace string) harness.Result {
		return c.Kubectl("delete", "namespace", namespace, "--dry-run=server")
	}
	harness.Eventually(t, "the Namespace to be guarded", func() error { return harness.Unless(remove(s.name).Code == 1, "it is not") })
	c.Kubectl("delete", "namespace", s.name).Fails("1 Widget object would be undeletable: " + tenant.name + "/theirs")
	remove(tenant.name).OK()

	c.Kubectl("annotate", "namespace", s.name, "crd-lifeguard.io/allow-delete=true").OK()
	remove(s.name).OK()
	c.Kubectl("annotate", "namespace", s.name, "crd-lifeguard.io/allow-delete-").OK()
	// Outside a hold, a person may always delete the workload. Then no operator runs there any more.
	c.Kubectl("delete", "deployment/operator", "-n", s.name).Fails("holds the parts of its operator")
	c.Kubectl("delete", "deployment/operator", "-n", s.name, "--as=other", "--as-group=system:masters").OK()
	remove(s.name).OK()
}

func TestInAnOutageOnlyTheCRDsOfGuardedGroupsStay(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard("apiGroups: [guarded.example]")
	guarded := newSituation(c, "guarded")
	other := newSituation(c, "other")
	create(c, guarded.crd(), guarded.widget("w", ""), other.crd(), other.widget("w", ""))
	c.Kubectl("delete", "crd/widgets."+guarded.group).Fails("would be erased")

	// Under a hold, a CRD of another group stays too.
	held := newSituation(c, "held")
	release := held.install([]string{held.crd(), operator(held.name, controls(guarded.group))}, widget(guarded.group, held.name, "w", finalized))
	c.AwaitGuarded(held.name, held.name)
	census := release.Census()
	release.Helm("uninstall").Fails("would be undeletable")
	census.Intact()

	wantEqual(t, 0, lifeguard.Stop())
	c.Kubectl("delete", "crd/widgets."+guarded.group).Fails("failed calling webhook")
	c.Kubectl("delete", "crd/widgets."+other.group).OK()
}

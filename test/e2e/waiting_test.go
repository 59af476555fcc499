//go:build slow

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// These tests spend most of a minute waiting for something to run out.

func TestWaitingOneNamespaceCannotUseUpTheHolds(t *testing.T) {
	const limit = 32
	c := alone(t)
	c.InstallLifeguard("verdictTimeout: 3s")
	crowded, _ := guardedWidgets(c, "crowded")
	_, other := guardedWidgets(c, "other")
	as := func(user int, args ...string) harness.Result {
		return c.Kubectl(append(args, "-n", crowded.name, fmt.Sprintf("--as=user-%d", user), "--as-group=system:masters")...)
	}
	// Helm's first write, without the deletes that would end its hold.
	attempt := []string{"label", "--overwrite", "secret/sh.helm.release.v1." + crowded.name + ".v1", "status=uninstalling"}
	for user := range limit {
		as(user, attempt...).Fails("refused to uninstall").Omits("not fully in force")
	}
	as(limit, attempt...).Fails("refused to uninstall", "not fully in force")
	stored, err := c.Clients.CoreV1().ConfigMaps("crd-lifeguard").Get(t.Context(), "crd-lifeguard-holds", getLive)
	harness.Check(t, err)
	wantEqual(t, limit, len(stored.Data))
	for _, user := range []int{0, limit} {
		as(user, "delete", "deployment/operator").Fails("holds its objects")
	}

	census := other.Census()
	other.Helm("uninstall").Fails("would be erased").Omits("not fully in force")
	census.Intact()
}

func TestWaitingAHoldOutlastsAStalledHelmAndBindsOnlyItsUser(t *testing.T) {
	c, _ := shared(t)
	var censuses []harness.Census
	var stalled []stalledHelm
	for _, helm := range helms {
		for _, before := range []string{"/deployments/operator", "/validatingwebhookconfigurations/NAME"} {
			s, release := guardedWidgets(c.Using(helm), "stalled")
			censuses = append(censuses, release.Census())
			stalled = append(stalled, stallUninstall(t, release, strings.Replace(before, "NAME", s.name, 1)))
			if before == "/deployments/operator" {
				byHand := []string{"delete", "--dry-run=server", "-n", s.name, "deployment/operator", "validatingwebhookconfiguration/" + s.name}
				c.Kubectl(byHand...).Fails("kubectl lifeguard check "+s.name, "ValidatingAdmissionPolicy", "admission webhook")
				c.Kubectl(append(byHand, "--as=colleague", "--as-group=system:masters")...).OK()
			}
		}
	}
	time.Sleep(35 * time.Second)
	for i := range stalled {
		stalled[i].finish().Fails("would be erased")
		censuses[i].Intact()
	}
}

func TestWaitingARescueThatDiesLeavesNoAdoptionBehind(t *testing.T) {
	c, _ := shared(t)
	s := gadgets(c)
	s.store(s.sample("oldest", "old"), s.sample("current", "current"))
	c.Kubectl("delete", s.at("v1beta1"), "current", "-n", s.namespace, "--wait=false").OK()
	c.Apply(documents(namespace(s.home()), emptyService(s.home(), "conversion")))
	s.orphan()
	s.awaitBroken("old")

	rescue := c.Command(harness.Program(t, "kubectl-lifeguard"), "rescue", s.name)
	rescue.Stdin = nil
	terminal, err := rescue.StdinPipe()
	harness.Check(t, err)
	harness.Check(t, rescue.Start())
	t.Cleanup(func() { _ = rescue.Process.Kill() })
	_, err = io.WriteString(terminal, "y\n")
	harness.Check(t, err)
	c.AwaitAdopted(s.name, true)
	harness.Check(t, rescue.Process.Signal(syscall.SIGHUP))
	wantRefusal(t, rescue.Wait(), "hangup")
	wantNothingOfLifeguards(c, s.name)
}

func TestWaitingAFailedReadNeverLeadsToARescue(t *testing.T) {
	c := alone(t)
	p := newPolicyController(c)
	lifeguard := c.InstallLifeguard(safeValues(p))
	p.Install()
	p.AddPolicy("signed")
	lifeguard.Kill()
	c.Kubectl(offSwitch...).OK()
	p.RemoveOperator()
	c.Kubectl("delete", "clusterimagepolicies.v1alpha1."+p.Group, "signed", "--wait=false").OK()

	for _, suffix := range []string{"/services/webhook", "/clusterimagepolicies", "/customresourcedefinitions/" + p.CRD, "/rolebindings"} {
		var hits atomic.Int32
		fail := counted(&hits, harness.Status(http.StatusInternalServerError))
		first := atomic.Bool{}
		lift := lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, suffix, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			// The cache's own first list must get through, or the server would never start.
			if suffix == "/rolebindings" && first.CompareAndSwap(false, true) {
				forward.ServeHTTP(w, r)
				return
			}
			fail(w, r, forward)
		}))
		lifeguard.Restart()
		if suffix != "/rolebindings" {
			// One CRD's failure holds up no other.
			afterAnotherAdoption(c)
		}
		awaitHits(t, &hits, 6)
		lifeguard.Kill()
		lift()
		if c.CRD(p.CRD).Adoption != nil {
			t.Fatalf("it was adopted although reads of %s failed", suffix)
		}
		wantHeld(t, p, "signed")
	}

	var hits atomic.Int32
	lift := lifeguard.Proxy.Inject(t, harness.On(http.MethodPost, "/secrets", counted(&hits, harness.Status(http.StatusForbidden))))
	lifeguard.Restart()
	awaitHits(t, &hits, 2)
	wantHeld(t, p, "signed")
	lift()
	c.AwaitGone("clusterimagepolicies.v1alpha1." + p.Group)
}

func TestWaitingReplicasShareHoldsAlsoWhenOneIsKilledMidVerdict(t *testing.T) {
	c := alone(t)
	lifeguard, first, toSecond := twoReplicas(t, c)
	for _, helm := range helms {
		p := guardedPolicyController(c.Using(helm), "--set", "hook=true")
		census := p.Census()
		policies := c.Stored(p.Group, "clusterimagepolicies")
		toSecond.Store(0)
		p.Helm("uninstall", "--no-hooks").Fails("signed")
		census.Intact()
		if toSecond.Load() < 16 {
			t.Fatalf("the second replica saw %d deletes, want all 16", toSecond.Load())
		}

		for _, flags := range [][]string{nil, {"--no-hooks"}} {
			p.Helm("upgrade", "--set", "hook=true").OK()
			kill := sync.OnceFunc(first.Kill)
			lift := lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, "/clusterimagepolicies", func(http.ResponseWriter, *http.Request, http.Handler) { kill() }))
			p.Helm("uninstall", flags...).Fails()
			lift()
			c.Kubectl("get", "configmap/hook-ran", "-n", p.Namespace).Fails("NotFound")
			c.Kubectl("get", "-n", p.Namespace, "deployment/webhook", "service/webhook", "clusterrolebinding/"+p.Group).OK()
			wantEqual(t, policies, c.Stored(p.Group, "clusterimagepolicies"))
			first.Restart()
		}
		c.Kubectl("delete", p.CRD, "signed").OK()
		p.Helm("uninstall").OK()
	}
}

//go:build slow

package e2e

import (
	"io"
	"net/http"
	"sync"
	"syscall"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// These tests spend most of a minute waiting for something to run out.

func TestWaitingARescueThatDiesLeavesNoAdoptionBehind(t *testing.T) {
	c, _ := sharedForConversions(t)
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

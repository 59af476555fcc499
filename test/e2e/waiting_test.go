//go:build slow

package e2e

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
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

// twoReplicas puts a router behind the Service: records go to the first replica, all else to the second.
func twoReplicas(t *testing.T, c *harness.Cluster) (lifeguard *harness.Lifeguard, first *harness.Replica, toSecond *atomic.Int32) {
	t.Helper()
	lifeguard = c.InstallChart(quickValues, c.NewProxy())
	toSecond = &atomic.Int32{}
	second := lifeguard.Launch(harness.FreePort(t))
	second.AwaitReadiness("on trial")
	first = lifeguard.Launch(harness.FreePort(t))
	pair, transport := lifeguardTLS(t, c)
	listener, err := tls.Listen("tcp", harness.Loopback(lifeguard.Port), &tls.Config{Certificates: []tls.Certificate{pair}})
	harness.Check(t, err)
	router := &http.Server{Handler: &httputil.ReverseProxy{
		Transport:    transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Rewrite: func(r *httputil.ProxyRequest) {
			port := first.Port
			if !strings.HasSuffix(r.In.URL.Path, "/records") {
				port = second.Port
				toSecond.Add(1)
			}
			r.SetURL(&url.URL{Scheme: "https", Host: harness.Loopback(port)})
		},
	}}
	go func() { _ = router.Serve(listener) }()
	t.Cleanup(func() { _ = router.Close() })
	first.AwaitReadiness("ready")
	return lifeguard, first, toSecond
}

func TestWaitingAReplicaEnforcesAnothersHoldThatIsNotInThePolicy(t *testing.T) {
	c := alone(t)
	lifeguard, _, toSecond := twoReplicas(t, c)
	lifeguard.Proxy.Inject(t, harness.On(http.MethodPut, "/validatingadmissionpolicies/crd-lifeguard", harness.Status(http.StatusInternalServerError)))
	for _, helm := range helms {
		p := guardedPolicyController(c.Using(helm))
		// Only the policy can protect webhook configurations.
		census := p.Census().Without("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
		toSecond.Store(0)
		p.Helm("uninstall").Fails("signed", "not fully in force")
		census.Intact()
		if toSecond.Load() < 16 {
			t.Fatalf("the second replica saw %d deletes, want all 16", toSecond.Load())
		}
	}
}

func TestWaitingAReplicaIsKilledMidVerdict(t *testing.T) {
	c := alone(t)
	lifeguard, first, _ := twoReplicas(t, c)
	killedAfter := func(p *standin.PolicyController, wait func()) {
		kill := sync.OnceFunc(func() {
			wait()
			first.Kill()
		})
		lift := lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, p.Group+"/v1alpha1/clusterimagepolicies", func(http.ResponseWriter, *http.Request, http.Handler) { kill() }))
		p.Helm("uninstall").Fails()
		lift()
		first.Restart()
	}
	for _, helm := range helms {
		t.Log("A slow verdict has started its hold, so the release stays whole")
		p := guardedPolicyController(c.Using(helm), "--set", "hook=true")
		census := p.Census()
		killedAfter(p, func() {
			harness.Eventually(t, "the hold", func() error {
				return harness.Unless(c.Kubectl("delete", "validatingwebhookconfiguration", p.Group, "--dry-run=server").Code == 1, "it is not in force")
			})
		})
		c.Kubectl("get", "configmap/hook-ran", "-n", p.Namespace).Fails("NotFound")
		census.Intact()

		t.Log("Before any hold, the uninstall runs as it would without lifeguard, but a CRD with dependents stays")
		p = guardedPolicyController(c.Using(helm))
		policies := c.Stored(p.Group, "clusterimagepolicies")
		killedAfter(p, func() {})
		wantEqual(t, policies, c.Stored(p.Group, "clusterimagepolicies"))
		wantEqual(t, false, c.CRD(p.CRD).Terminating)
	}
}

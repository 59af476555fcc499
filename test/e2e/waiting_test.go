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
		policies := c.Stored(p.Group, "clusterimagepolicies")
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

		// While the first replica cannot put its hold into the policy, the second one's webhook enforces that hold.
		p.Helm("upgrade", "--set", "hook=true").OK()
		census := p.Census().Without("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
		lift := lifeguard.Proxy.Inject(t, harness.On(http.MethodPut, "/validatingadmissionpolicies/crd-lifeguard", harness.Status(http.StatusInternalServerError)))
		toSecond.Store(0)
		p.Helm("uninstall", "--no-hooks").Fails("signed", "not fully in force")
		lift()
		census.Intact()
		if toSecond.Load() < 16 {
			t.Fatalf("the second replica saw %d deletes, want all 16", toSecond.Load())
		}

		c.Kubectl("delete", p.CRD, "signed").OK()
		p.Helm("uninstall").OK()
	}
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

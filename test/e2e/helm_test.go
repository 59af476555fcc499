package e2e

import (
	"net/http"
	"sync"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// stalledHelm is a run of helm uninstall that has stopped just before some of its requests.
type stalledHelm struct {
	resume func()
	done   chan harness.Result
}

// stallUninstall starts an uninstall, and returns once it is about to delete an object whose path ends so.
func stallUninstall(t *testing.T, release harness.Release, suffix string) stalledHelm {
	t.Helper()
	proxied, proxy := viaProxy(release.Cluster)
	arrived := make(chan struct{})
	resumed := make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	proxy.Inject(t, harness.On(http.MethodDelete, suffix, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		arrive()
		<-resumed
		forward.ServeHTTP(w, r)
	}))
	stalled := stalledHelm{resume: sync.OnceFunc(func() { close(resumed) }), done: make(chan harness.Result, 1)}
	t.Cleanup(stalled.resume)
	release.Cluster = proxied
	go func() { stalled.done <- release.Helm("uninstall") }()
	select {
	case <-arrived:
	case result := <-stalled.done:
		t.Fatalf("Helm ended before it got to %s:\n%s", suffix, result.Output)
	}
	return stalled
}

func (s stalledHelm) finish() harness.Result {
	s.resume()
	return <-s.done
}

// uninstallWithHook uninstalls a release whose hook is cleanUpPod. There is no kubelet, so work stands in
// for what the pod does.
func uninstallWithHook(s situation, release harness.Release, work func()) harness.Result {
	s.c.Helper()
	result := make(chan harness.Result, 1)
	go func() { result <- release.Helm("uninstall", "--timeout=1m") }()
	harness.Eventually(s.c, "the hook", func() error { return s.c.Kubectl("get", "pod/clean-up", "-n", s.name).Err() })
	work()
	s.c.Kubectl("patch", "pod/clean-up", "-n", s.name, "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"Succeeded"}}`).OK()
	return <-result
}

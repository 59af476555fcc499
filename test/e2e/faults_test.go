package e2e

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// counted counts the requests that a fault gets.
func counted(hits *atomic.Int32, fault harness.Fault) harness.Fault {
	return func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		hits.Add(1)
		fault(w, r, forward)
	}
}

func awaitHits(t *testing.T, hits *atomic.Int32, want int32) {
	t.Helper()
	harness.Eventually(t, "lifeguard to meet the fault", func() error { return harness.Unless(hits.Load() >= want, "%d times", hits.Load()) })
}

func safeValues(p *standin.PolicyController) string {
	return quickValues + "safeFinalizers: [{crd: " + p.CRD + ", finalizer: " + p.CRD + "}]\n"
}

func wantHeld(t *testing.T, p *standin.PolicyController, name string) {
	t.Helper()
	policy, err := p.Get("v1alpha1", name)
	harness.Check(t, err)
	wantEqual(t, []string{p.CRD}, policy.GetFinalizers())
}

func TestAStaleCacheNeverLeadsToARescue(t *testing.T) {
	c := alone(t)
	p := newPolicyController(c)
	lifeguard := c.InstallChart(safeValues(p), c.NewProxy())
	// These caches never learn of anything that is created from here on.
	lifeguard.Proxy.Inject(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Query().Has("watch") && (strings.HasSuffix(r.URL.Path, "/services") || strings.HasSuffix(r.URL.Path, "/deployments")) {
			harness.Hang(w, r, forward)
			return
		}
		forward.ServeHTTP(w, r)
	})
	lifeguard.StartReplica(lifeguard.Port)
	var hits atomic.Int32
	lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, "/services/webhook", counted(&hits, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(w, r)
	})))
	p.Install()
	p.AddPolicy("signed")
	p.Stop()
	c.Kubectl("delete", "clusterimagepolicies.v1alpha1."+p.Group, "signed", "--wait=false").OK()
	awaitHits(t, &hits, 1)
	afterAnotherAdoption(c)
	if c.CRD(p.CRD).Adoption != nil {
		t.Fatal("it was adopted on the word of a cache")
	}
	wantHeld(t, p, "signed")
}

func TestAnObjectReplacedUnderTheSameNameKeepsItsFinalizer(t *testing.T) {
	c, lifeguard := shared(t)
	p := guardedPolicyController(c)
	p.RemoveOperator()
	awaitReadable(c, p, "signed")
	policies := c.Clients.Dynamic.Resource(p.Resource("v1alpha1"))
	replacement, err := p.Get("v1alpha1", "signed")
	harness.Check(t, err)
	replacement.SetResourceVersion("")
	c.Apply(strings.Replace(standin.Policy(p.Group, "keeps-it-adopted"), "v1beta1", "v1alpha1", 1))

	arrived := make(chan struct{})
	proceed := make(chan struct{})
	answered := make(chan int, 1)
	lifeguard.Proxy.Inject(t, harness.On(http.MethodPatch, p.Group+"/v1alpha1/clusterimagepolicies/signed", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		close(arrived)
		<-proceed
		recorded := httptest.NewRecorder()
		forward.ServeHTTP(recorded, r)
		harness.Status(recorded.Code)(w, r, nil)
		answered <- recorded.Code
	}))
	harness.Check(t, policies.Delete(t.Context(), "signed", metav1.DeleteOptions{}))
	<-arrived
	c.Kubectl("patch", p.CRD, "signed", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
	_, err = policies.Create(t.Context(), replacement, metav1.CreateOptions{})
	harness.Check(t, err)
	close(proceed)
	wantEqual(t, http.StatusConflict, <-answered)
	wantHeld(t, p, "signed")
}

func TestKilledAfterEveryWriteTheServerStillFinishes(t *testing.T) {
	c := alone(t)
	p := newPolicyController(c)
	lifeguard := c.InstallLifeguard(safeValues(p))
	p.Install()
	p.AddPolicy("signed")
	p.AddPolicy("bystander")
	bystander := c.Stored(p.Group, "clusterimagepolicies")["bystander"]
	original := c.CRD(p.CRD).Webhook

	// The write reaches the API server, and the server dies before it hears of it.
	wrote := make(chan string, 1)
	lifeguard.Proxy.Inject(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		counts := strings.Contains(r.URL.Path, "customresourcedefinitions") || strings.HasSuffix(r.URL.Path, "-fence") ||
			strings.HasSuffix(r.URL.Path, "/secrets") || strings.HasPrefix(r.URL.Path, "/apis/"+p.Group)
		if r.Method == http.MethodGet || !counts {
			forward.ServeHTTP(w, r)
			return
		}
		recorded := httptest.NewRecorder()
		forward.ServeHTTP(recorded, r)
		if recorded.Code >= 300 {
			maps.Copy(w.Header(), recorded.Header())
			w.WriteHeader(recorded.Code)
			_, _ = recorded.Body.WriteTo(w)
			return
		}
		wrote <- r.Method + " " + path.Base(r.URL.Path)
		<-r.Context().Done()
	})
	restartAfter := func(want ...string) {
		t.Helper()
		for _, write := range want {
			wantEqual(t, write, <-wrote)
			lifeguard.Restart()
		}
	}
	p.RemoveOperator()
	restartAfter("PUT crd-lifeguard-fence", "PUT "+p.CRD, "PUT "+p.CRD)
	c.AwaitAdopted(p.CRD, true)
	awaitReadable(c, p, "signed")

	c.Kubectl("delete", p.CRD, "signed", "--wait=false").OK()
	// The CRD is saved, and then the object.
	restartAfter("POST secrets", "POST secrets", "PATCH signed")
	wantEqual(t, 1, len(savedByServer(t, c, p.CRD)))

	c.Apply(localService(p.Namespace, "webhook"))
	restartAfter("PUT "+p.CRD, "PUT "+p.CRD)
	wantNothingOfLifeguards(c, p.CRD)
	wantEqual(t, original, c.CRD(p.CRD).Webhook)
	wantEqual(t, map[string]map[string]any{"bystander": bystander}, c.Stored(p.Group, "clusterimagepolicies"))
}

func TestReadinessDoesNotDependOnAConversion(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	s := gadgets(c)
	s.store(s.sample("oldest", "old"))
	s.orphan()
	s.awaitRescued()
	lifeguard.Stop()
	c.RestartAPIServer()
	// This replica is not behind the Service, so nothing can be converted while it starts.
	lifeguard.Launch(harness.FreePort(t)).AwaitReadiness("on trial")
	_, err := s.through("v1beta1").List(t.Context(), metav1.ListOptions{Limit: 1})
	wantRefusal(t, err, "conversion webhook")
}

func TestSnapshotsHaveASizeLimitAndExpire(t *testing.T) {
	c := alone(t)
	p := newPolicyController(c)
	c.InstallLifeguard(safeValues(p) + "snapshotRetention: 10s\n")
	p.Install()
	// Base64 shrinks to three quarters, so each of the first two fits a Secret alone, and the third none.
	for name, size := range map[string]int{"first": 900 << 10, "second": 900 << 10, "huge": 1400 << 10} {
		c.Apply(standin.Policy(p.Group, name) + "  noise: " + strconv.Quote(noise(size)))
		p.AwaitFinalizer(name)
	}
	p.RemoveOperator()
	awaitReadable(c, p, "huge")
	c.Kubectl("delete", p.CRD, "--all", "--wait=false").OK()
	c.AwaitGone(p.CRD, "first", "second")
	wantEqual(t, 2, len(savedByServer(t, c, p.CRD)))
	wantHeld(t, p, "huge")
	c.AwaitGone("secrets", "-n", "crd-lifeguard", "-l", "crd-lifeguard.io/snapshot")
}

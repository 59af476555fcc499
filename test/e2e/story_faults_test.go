//go:build slow

package e2e

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func safeValues(p *standin.PolicyController) string {
	return quickValues + "safeFinalizers: [{crd: " + p.CRD + ", finalizer: " + p.CRD + "}]\n"
}

func wantHeld(t *testing.T, p *standin.PolicyController, name string) {
	t.Helper()
	policy, err := p.Get("v1alpha1", name)
	harness.Check(t, err)
	wantEqual(t, []string{p.CRD}, policy.GetFinalizers())
}

func TestStoryKilledAfterEveryWriteTheServerStillFinishes(t *testing.T) {
	c := alone(t)
	p := newPolicyController(c)
	lifeguard := c.InstallLifeguard(safeValues(p))
	p.Install()
	p.AddPolicy("signed")
	p.AddPolicy("bystander")
	bystander := c.Stored(p.Group, "clusterimagepolicies")["bystander"]
	original := c.CRD(p.CRD).Webhook

	// The precaution is saved in answer to this deletion, which is not the controller's work.
	p.Stop()
	c.Kubectl("delete", "deployment/webhook", "-n", p.Namespace).OK("as a precaution")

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
	c.Kubectl("delete", "service/webhook", "clusterrolebinding/"+p.Group, "-n", p.Namespace).OK()
	restartAfter("PUT crd-lifeguard-fence", "PUT "+p.CRD, "PUT "+p.CRD)
	c.AwaitAdopted(p.CRD, true)
	awaitReadable(c, p, "signed")

	c.Kubectl("delete", p.CRD, "signed", "--wait=false").OK()
	// The CRD is saved, and then the object.
	restartAfter("POST secrets", "POST secrets", "PATCH signed")
	c.Plugin("restore").OK("remove safe finalizers", "1 object of "+p.CRD)

	c.Apply(localService(p.Namespace, "webhook"))
	restartAfter("PUT "+p.CRD, "PUT "+p.CRD)
	wantNothingOfLifeguards(c, p.CRD)
	wantEqual(t, original, c.CRD(p.CRD).Webhook)
	wantEqual(t, map[string]map[string]any{"bystander": bystander}, c.Stored(p.Group, "clusterimagepolicies"))
}

func TestStoryReadinessDoesNotDependOnAConversion(t *testing.T) {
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

func TestStoryACRDWhoseObjectsCannotBeReadIsNotErased(t *testing.T) {
	c, _ := shared(t)
	p := guardedPolicyController(c)
	c.Kubectl("annotate", "crd", p.CRD, "crd-lifeguard.io/allow-delete=erase", "crd-lifeguard.io/adopt=false").OK()
	c.Kubectl("patch", "crd", p.CRD, "--type=json", "-p", `[{op: replace, path: /spec/versions/0/storage, value: false}, {op: replace, path: /spec/versions/1/storage, value: true}]`).OK()
	harness.Eventually(t, "an object in the other version", func() error {
		name := unique("policy")
		p.AddPolicy(name)
		return harness.Unless(c.Stored(p.Group, "clusterimagepolicies")[name]["apiVersion"] == p.Group+"/v1beta1", "it is stored as before")
	})
	p.RemoveOperator()
	c.Kubectl("patch", "crd", p.CRD, "--type=merge", "-p", `{"spec":{"names":{"shortNames":["dead"]}}}`).OK()
	harness.Eventually(t, "the caches to be dropped", func() error {
		return harness.Unless(c.Kubectl("get", p.CRD, "--chunk-size=10").Code != 0, "it can be listed")
	})
	c.Kubectl("delete", "crd", p.CRD).Fails("could not be saved", "conversion webhook fails")
	wantEqual(t, false, c.CRD(p.CRD).Terminating)
}

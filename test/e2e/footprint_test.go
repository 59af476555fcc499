package e2e

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var guardCalls = regexp.MustCompile(`(?m)^apiserver_admission_webhook_request_total\{.*crd-lifeguard.io.*$`)

func awaitNoHolds(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Eventually(t, "every hold to end", func() error {
		data := c.Kubectl("get", "configmap/crd-lifeguard-holds", "-n", "crd-lifeguard", "-o", "jsonpath={.data}").OK().Stdout
		return harness.Unless(data == "", "there is %s", data)
	})
}

func TestLifeguardSeesNoMoreThanItMust(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	p := guardedPolicyController(c)
	p.Helm("uninstall").Fails("signed")
	p.Helm("upgrade").OK()
	awaitNoHolds(t, c)

	calls := func() []string {
		// Every uninstall's record is looked at, by a webhook that fails open. The probe sees only dry runs.
		all := guardCalls.FindAllString(c.Kubectl("get", "--raw", "/metrics").OK().Stdout, -1)
		return slices.DeleteFunc(all, func(line string) bool {
			return strings.Contains(line, "other-records.") || strings.Contains(line, `"probe.`)
		})
	}
	before := calls()
	if len(before) == 0 {
		t.Fatal("the API server counts no call to lifeguard at all")
	}
	for _, helm := range helms {
		for _, plain := range []harness.Release{
			chart(c.Using(helm), p.Namespace, "neighbour", configMap("neighbour")),
			chart(c.Using(helm), "plain", "plain", configMap("settings"), workload("Deployment", "plain"), preDelete(configMap("hook"))),
		} {
			plain.Helm("install").OK()
			plain.Helm("upgrade").OK()
			plain.Helm("uninstall").OK()
		}
	}
	wantEqual(t, before, calls())
	c.Kubectl("get", "configmap/crd-lifeguard-holds", "-n", "crd-lifeguard", "-o", "yaml").OK().Omits("neighbour", "plain")

	wantQuietAuditLog(t, c)

	p.RemoveOperator()
	c.AwaitAdopted(p.CRD, true)
	c.Kubectl("get", p.CRD, "-o", "yaml").OK("text-from-the-policy")
	if log := lifeguard.Log(); !strings.Contains(log, `"outcome":"refused"`) || strings.Contains(log, "text-from-the") || strings.Contains(log, "H4sI") {
		t.Errorf("the log lacks the verdict, or holds content:\n%s", log)
	}
	metrics, err := lifeguard.Get("/metrics")
	harness.Check(t, err)
	for _, want := range []string{
		`crd_lifeguard_verdicts_total{action="uninstall",outcome="refused"} 1`, `crd_lifeguard_crds{state="Adopted"} 1`,
		`crd_lifeguard_conversion_reviews_total{outcome="converted"}`, "crd_lifeguard_guarded_releases 1",
		"crd_lifeguard_certificate_expiry_timestamp_seconds 1.", `crd_lifeguard_admission_duration_seconds_count{webhook="records"} 1`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

// wantQuietAuditLog requires that lifeguard, at rest, only renews its Lease and looks after its own objects, and that it never touched
// a Secret of others.
func wantQuietAuditLog(t *testing.T, c *harness.Cluster) {
	t.Helper()
	time.Sleep(2 * time.Second)
	busy := len(c.Audit())
	harness.Eventually(t, "a few renewals", func() error { return harness.Unless(len(c.Audit()) >= busy+3, "too few") })
	events := c.Audit()
	ownSecrets := 0
	for i, event := range events {
		if i >= busy && !strings.HasPrefix(event.ObjectRef.Name, "crd-lifeguard") && event.Verb != "watch" {
			t.Errorf("at rest it made the request %+v", event)
		}
		if event.ObjectRef.Resource == "secrets" {
			ownSecrets++
			if event.ObjectRef.Namespace != "crd-lifeguard" {
				t.Errorf("it touched a Secret outside its namespace: %+v", event)
			}
		}
	}
	if ownSecrets == 0 {
		t.Error("the audit log does not even show lifeguard's own Secret")
	}
}

func TestABadReviewGetsAClearError(t *testing.T) {
	c, lifeguard := shared(t)
	p := guardedPolicyController(c)
	census := p.Census()
	_, transport := lifeguardTLS(t, c)
	transport.ExpectContinueTimeout = time.Minute
	registration, err := c.Clients.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "crd-lifeguard", metav1.GetOptions{})
	harness.Check(t, err)
	records := *registration.Webhooks[0].ClientConfig.Service.Path
	convert := "/convert/" + p.CRD + "/id"
	const conversion = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","request":{"uid":"u","desiredAPIVersion":"x/v9","objects":`
	for _, tc := range []struct {
		path, body string
		code       int
		want       string
	}{
		{records, "", 400, "the body is empty"},
		{records, `{"kind":`, 400, "unexpected EOF"},
		{records, `{}`, 400, "not an AdmissionReview"},
		{records, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`, 400, "lacks request.uid"},
		{records, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u"}}`, 200, "cannot read the release record"},
		{records, strings.Repeat(" ", 17<<20), 413, "limit of 16 MiB"},
		{"/guard/guessed/records", `{}`, 404, "not the path"},
		{"/fence", `[]`, 400, "bad AdmissionReview"},
		{convert, "", 400, "the body is empty"},
		{convert, `{}`, 400, "not a ConversionReview"},
		{convert, conversion + `[1]}}`, 400, "object 0: not a JSON object"},
		{convert, conversion + `[{"a":` + strings.Repeat("[", 20_000), 400, "exceeded max depth"},
		{convert, conversion + `[]}}`, 200, `has no version \"x/v9\"`},
		{convert, strings.Repeat(" ", 129<<20), 413, "limit of 128 MiB"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+harness.Loopback(lifeguard.Port)+tc.path, strings.NewReader(tc.body))
		harness.Check(t, err)
		request.Header.Set("Expect", "100-continue")
		response, err := transport.RoundTrip(request)
		harness.Check(t, err)
		said, err := io.ReadAll(response.Body)
		harness.Check(t, err)
		harness.Check(t, response.Body.Close())
		if response.StatusCode != tc.code || !bytes.Contains(said, []byte(tc.want)) || len(said) > 1000 {
			t.Errorf("%s with %.60q: got %d %.1100s, want %d %q", tc.path, tc.body, response.StatusCode, said, tc.code, tc.want)
		}
	}
	p.Helm("uninstall").Fails("signed")
	census.Intact()
}

func TestAWrongKeyOrValueStopsStartUp(t *testing.T) {
	c, _ := shared(t)
	for values, key := range map[string]string{"mod: warn": "mod", "mode: audit": "mode", "releases: [{namespace: a, name: b, control: []}]": "control"} {
		c.WithInput(values).Helm("template", harness.Chart(), "-f", "-").Fails(key)
		harness.Run(t, c.Command(harness.Program(t, "crd-lifeguard"), "-config", c.Write(unique("config"), values))).Fails(key)
	}
}

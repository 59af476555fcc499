package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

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

func TestARefusalNamesOnlyWhatTheUserMayList(t *testing.T) {
	c, _ := shared(t)
	tenant := newTenant(c)
	s := situation{c: c, name: tenant, group: tenant + ".example"}
	release := s.install([]string{s.crd(), s.controller()}, widget(s.group, "default", "confidential", ""))
	c.AwaitGuarded(tenant, tenant)
	release.Helm("uninstall", "--kube-as-user", tenant).Fails("Widget objects that you may not list would be erased").Omits("confidential")
	create(c, s.widget("mine", ""))
	release.Helm("uninstall", "--kube-as-user", tenant).Fails(tenant + "/mine").Omits("confidential")
}

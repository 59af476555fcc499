package adoption

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/util/cert"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

type clientConfig = apiextensionsv1.WebhookClientConfig

func withWebhook(config clientConfig) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: "Webhook", Webhook: &apiextensionsv1.WebhookConversion{ClientConfig: config.DeepCopy()}}
	return crd
}

func service(name string, path *string, bundle []byte) clientConfig {
	return clientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "theirs", Name: name, Path: path, Port: new(int32(9443))}, CABundle: bundle}
}

func TestHandBackFieldByField(t *testing.T) {
	newCA := func() []byte {
		certificate, _, err := cert.GenerateSelfSignedCertKey("host", nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		return certificate
	}
	ours := newCA()
	theirs := newCA()
	renewed := newCA()
	url := clientConfig{URL: new("https://example.com")}
	for name, tc := range map[string]struct {
		original  clientConfig
		meanwhile func(*clientConfig)
		want      clientConfig
	}{
		"untouched":   {service("a", new("/p"), theirs), func(*clientConfig) {}, service("a", new("/p"), theirs)},
		"a URL":       {url, func(*clientConfig) {}, url},
		"placeholder": {service("a", nil, []byte("\n")), func(*clientConfig) {}, service("a", nil, nil)},
		"a reinstall states only the Service": {
			service("a", nil, theirs), func(c *clientConfig) {
				c.Service.Namespace = "theirs"
				c.Service.Name = "b"
			}, service("b", nil, theirs),
		},
		"knative writes its CA and path": {
			service("a", nil, theirs), func(c *clientConfig) {
				c.Service.Path = new("/k")
				c.CABundle = renewed
			}, service("a", new("/k"), renewed),
		},
		"cainjector appends": {
			service("a", nil, theirs), func(c *clientConfig) { c.CABundle = slices.Concat(ours, renewed) }, service("a", nil, renewed),
		},
	} {
		crd := withWebhook(tc.original)
		// The second time is a rotation, which must keep the saved original.
		for _, bundle := range [][]byte{newCA(), ours} {
			if err := Adopt(crd, Endpoint{Namespace: "ours", Port: 443, CABundle: bundle}, model.FullyAdopted); err != nil {
				t.Fatal(err)
			}
		}
		tc.meanwhile(ClientConfig(crd.Spec.Conversion))
		err := RestoreStanza(crd)
		if diff := cmp.Diff(&tc.want, ClientConfig(crd.Spec.Conversion)); err != nil || diff != "" || len(crd.Annotations) > 0 {
			t.Errorf("%s: %v, %v\n%s", name, err, crd.Annotations, diff)
		}
	}
}

// CRDs stay adopted across upgrades, so this text must stay readable for good.
func TestTheAnnotationsFormat(t *testing.T) {
	crd := withWebhook(clientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: "ours", Name: names.Product, Path: new("/convert/c/i"), Port: new(int32(443))}})
	crd.Annotations = map[string]string{names.Adoption: `{"format":1,"id":"i","suspended":{"k":"v"},
		"original":{"strategy":"Webhook","webhook":{"clientConfig":{"service":{"namespace":"theirs","name":"a","port":9443}}}},
		"written":{"service":{"namespace":"ours","name":"crd-lifeguard","path":"/convert/c/i","port":443}}}`}
	want := withWebhook(service("a", nil, nil))
	want.Annotations = map[string]string{"k": "v"}
	if err := RestoreStanza(crd); err != nil || !cmp.Equal(want, crd) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, crd))
	}
	crd.Annotations[names.Adoption] = `{"format":2}`
	if err := RestoreStanza(crd); err == nil {
		t.Error("an unknown format was accepted")
	}
}

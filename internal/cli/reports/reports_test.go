package reports

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

func TestDecide(t *testing.T) {
	object := func(fields string) *objects.Object {
		parsed := &objects.Object{}
		if err := yaml.Unmarshal([]byte("{kind: K, "+fields+"}"), parsed); err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	policies := Policies{}
	for _, policy := range []string{
		"metadata: {name: scanned}, spec: {rules: [{name: r, validate: {}}, {name: mutates, mutate: {}}]}",
		"metadata: {name: switched-off, namespace: ns}, spec: {background: false, rules: [{name: r, validate: {}}]}",
	} {
		if err := policies.Add(object(policy)); err != nil {
			t.Fatal(err)
		}
	}
	for kind, policy := range map[string]string{
		"ValidatingPolicy":                "metadata: {name: quiet}, spec: {evaluation: {background: {enabled: false}}}",
		"ImageValidatingPolicy":           "metadata: {name: quiet}",
		"NamespacedImageValidatingPolicy": "metadata: {name: json, namespace: ns}, spec: {evaluation: {mode: JSON}}",
	} {
		newer := object(policy)
		newer.SetGroupVersionKind(schema.GroupVersionKind{Group: "policies.kyverno.io", Version: "v1", Kind: kind})
		if err := policies.Add(newer); err != nil {
			t.Fatal(err)
		}
	}
	const fresh, old = "{source: kyverno, policy: scanned, rule: autogen-r, timestamp: {seconds: 200}}", "timestamp: {seconds: 50}, "
	const scan = "properties: {process: background scan}, "
	for results, want := range map[string]Decision{
		"":                      Current,
		fresh:                   Current,
		"{" + old + scan + "}":  AllOld,
		fresh + ", {policy: p}": Unclear,
		fresh + ", {" + old + scan + "source: KyvernoValidatingPolicy}":                         Stale,
		fresh + ", {" + old + "source: kyverno, policy: scanned, rule: r}":                      Stale,
		fresh + ", {" + old + "source: kyverno, policy: unknown, rule: r}":                      AdmissionOnly,
		fresh + ", {" + old + scan + "source: kyverno, policy: scanned, rule: mutates}":         AdmissionOnly,
		fresh + ", {" + old + scan + "source: kyverno, policy: ns/switched-off, rule: r}":       AdmissionOnly,
		fresh + ", {" + old + scan + "source: KyvernoValidatingPolicy, policy: quiet, rule: r}": AdmissionOnly,
		fresh + ", {" + old + scan + "source: KyvernoImageValidatingPolicy, policy: quiet}":     Stale,
		fresh + ", {" + old + scan + "source: KyvernoImageValidatingPolicy, policy: ns/json}":   AdmissionOnly,
		fresh + ", {" + old + scan + "source: KyvernoGeneratingPolicy}":                         AdmissionOnly,
	} {
		if got := Decide(object("results: ["+results+"]"), time.Unix(100, 0), policies); got != want {
			t.Errorf("%s: got %q, want %q", results, got, want)
		}
	}
}

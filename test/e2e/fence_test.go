package e2e

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestNoWriteDuringAnAdoptionChangesASurvivingObject(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.store(s.sample("oldest", "old"), s.sample("current", "current"), s.sample("current", "edited"))
	s.orphan()
	s.awaitRescued()
	before := s.stored()
	storage := "Write through v1beta1 (" + s.at("v1beta1") + ")"

	wantRefusal(t, s.patch("v1", "current", `{"spec":{"size":4}}`), storage)
	wantRefusal(t, s.create(s.sample("newest", "across")), storage)
	for _, version := range s.served {
		wantRefusal(t, s.patch(version, "old", `{"spec":{"ports":[{"name":"x","port":1}],"template":null}}`), "crd-lifeguard refused")
	}
	wantRefusal(t, s.patch("v1alpha1", "old", `{"metadata":{"labels":{"a":"b"}}}`), "stored in v1alpha1, while any write would store it in v1beta1")
	wantRefusal(t, s.patch("v1beta1", "old", `{"status":{"ready":true}}`, "status"), "stored in v1alpha1")
	for _, annotation := range []string{`null`, `"{}"`} {
		wantRefusal(t, s.patch("v1", "current", `{"metadata":{"annotations":{"crd-lifeguard.io/original":`+annotation+`}}}`), "only lifeguard may")
	}
	wantRefusal(t, s.patch("v1beta1", "current", `{"metadata":{"annotations":{"crd-lifeguard.io/original":"{}"}}}`), "only lifeguard may")

	// A backup that was taken through the preferred version holds views.
	backup := s.get("v1", "current")
	backup.SetName("restored")
	backup.SetResourceVersion("")
	wantRefusal(t, s.create(backup), "kubectl lifeguard restore")
	wantEqual(t, before, s.stored())

	harness.Check(t, s.patch("v1beta1", "edited", `{"spec":{"size":4}}`))
	harness.Check(t, s.patch("v1beta1", "edited", `{"status":{"ready":true}}`, "status"))
	harness.Check(t, s.create(s.sample("current", "new")))
	heldView := s.get("v1", "current")

	s.serviceReturns()
	// A client that still holds a view must not store it now. It has the resourceVersion to do so.
	heldView.SetAPIVersion(s.group + "/v1beta1")
	_, err := s.through("v1beta1").Update(t.Context(), heldView, metav1.UpdateOptions{})
	wantRefusal(t, err, "only lifeguard may")
	after := s.stored()
	wantEqual(t, before["old"], after["old"])
	wantEqual(t, before["current"], after["current"])
	wantEqual[any](t, int64(4), after["edited"]["spec"].(map[string]any)["size"])
}

func TestABackupRestoredBeforeItsOperator(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.orphan()
	c.AwaitEvent(s.name, "NoObjects", "")
	wantRefusal(t, s.create(s.sample("newest", "across")), "conversion webhook")
	harness.Check(t, s.create(s.sample("current", "current")))
	s.awaitRescued()
	wantRefusal(t, s.create(s.sample("newest", "across")), "content cannot cross versions")
	wantEqual(t, 1, len(s.stored()))

	// With the last object gone there is nothing to convert, and lifeguard lets go.
	s.remove("v1", "current")
	wantNothingOfLifeguards(c, s.name)
}

func TestAnInvalidStoredObjectDoesNotFailTheList(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.store(s.sample("current", "invalid"), s.sample("bare", "valid"))
	s.edit(func(crd *apiextensionsv1.CustomResourceDefinition) {
		crd.Spec.Versions[1].Schema.OpenAPIV3Schema.Properties["spec"].Properties["size"] = apiextensionsv1.JSONSchemaProps{Type: "boolean"}
	})
	s.orphan()
	s.awaitRescued()
	s.wantReadable(t)
	before := content(t, s.stored()["invalid"])
	harness.Check(t, s.patch("v1", "invalid", `{"metadata":{"labels":{"a":"b"}}}`))
	wantEqual(t, before, content(t, s.stored()["invalid"]))
}

func TestAStorageVersionThatIsNotServed(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	s.store(s.sample("current", "current"))
	s.edit(func(crd *apiextensionsv1.CustomResourceDefinition) { crd.Spec.Versions[1].Served = false })
	s.served = []string{"v1alpha1", "v1"}
	before := content(t, s.stored()["current"])
	s.orphan()
	s.awaitRescued()
	harness.Check(t, s.patch("v1", "current", `{"metadata":{"labels":{"a":"b"}}}`))
	wantRefusal(t, s.patch("v1", "current", `{"spec":{"size":4}}`), "storage version is not served")
	wantEqual(t, before, content(t, s.stored()["current"]))
	harness.Check(t, s.through("v1").Delete(t.Context(), "current", metav1.DeleteOptions{}))
	dir := t.TempDir()
	c.In(dir).Plugin("rescue", s.name, "--yes").OK("Cleared 1")
	wantEqual(t, before, content(t, backedUp(t, dir, "rescue")["current"].Object))
}

// forbidDeletes is an admission policy that refuses the deletion of any object of an API group.
func forbidDeletes(group string) string {
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  validations: [{expression: "false", reason: Forbidden, message: protected}]
  matchConstraints: {resourceRules: [{apiGroups: [%[1]s], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, group)
}

func TestObjectsTooLargeForTheAnnotation(t *testing.T) {
	c, _ := sharedForConversions(t)
	s := gadgets(c)
	large := func(sample, name string) *objects.Object {
		object := s.sample(sample, name)
		harness.Check(t, unstructured.SetNestedField(object.Object, strings.Repeat("n", 300<<10), "spec", "notes"))
		return object
	}
	unheld := large("oldest", "unheld")
	unheld.SetFinalizers(nil)
	s.store(large("oldest", "old"), large("current", "current"), unheld)
	s.orphan()
	s.awaitRescued()
	before := s.stored()
	if marker := s.get("v1", "current").GetAnnotations()["crd-lifeguard.io/original"]; !strings.Contains(marker, `"tooLarge":true`) {
		t.Fatalf("the view's annotation is %.200s", marker)
	}
	remove := func(version, name string, policy metav1.DeletionPropagation) error {
		return s.through(version).Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: &policy})
	}
	wantRefusal(t, s.patch("v1", "current", `{"metadata":{"labels":{"a":"b"}}}`), "Write through v1beta1")
	wantRefusal(t, remove("v1", "current", metav1.DeletePropagationBackground), "Write through v1beta1")
	for _, version := range s.served {
		wantRefusal(t, remove(version, "old", metav1.DeletePropagationBackground), "kubectl lifeguard rescue "+s.name+" old -n "+s.namespace)
	}
	wantRefusal(t, remove("v1", "unheld", metav1.DeletePropagationForeground), "too large")
	wantEqual(t, before, s.stored())

	harness.Check(t, remove("v1", "unheld", metav1.DeletePropagationBackground))
	delete(before, "unheld")
	t.Log("A policy forbids the deletion")
	forbidding := forbidDeletes(s.group)
	c.Apply(forbidding)
	harness.Eventually(t, "the policy", func() error {
		return harness.Unless(c.Kubectl("delete", s.at("v1beta1"), "current", "-n", s.namespace, "--dry-run=server").Says("protected"), "it is not in force")
	})
	c.Plugin("rescue", s.name, "old", "current", "-n", s.namespace, "--yes").Fails("protected", "failed 2")
	wantEqual(t, before, s.stored())
	c.WithInput(forbidding).Kubectl("delete", "-f", "-").OK()
	harness.Eventually(t, "the end of the policy", func() error {
		return c.Kubectl("delete", s.at("v1beta1"), "current", "-n", s.namespace, "--dry-run=server").Err()
	})

	dir := t.TempDir()
	c.In(dir).Plugin("rescue", s.name, "old", "-n", s.namespace, "--yes").OK("Cleared 1")
	wantEqual(t, content(t, before["old"]), content(t, backedUp(t, dir, "rescue")["old"].Object))
	wantEqual(t, map[string]map[string]any{"current": before["current"]}, s.stored())
}

func TestScalingWorksThroughTheStorageVersion(t *testing.T) {
	c, _ := sharedForConversions(t)
	for _, samples := range [][]string{{"current"}, {"current", "oldest"}} {
		s := gadgets(c)
		var stored []*objects.Object
		for _, sample := range samples {
			stored = append(stored, s.sample(sample, sample))
		}
		// With this field, the view of the oldest would be refused as invalid before the fence sees it.
		unstructured.RemoveNestedField(stored[len(stored)-1].Object, "spec", "template")
		s.store(stored...)
		s.edit(func(crd *apiextensionsv1.CustomResourceDefinition) {
			crd.Spec.Versions[1].Subresources.Scale = &apiextensionsv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.size", StatusReplicasPath: ".status.size"}
		})
		s.orphan()
		s.awaitRescued()
		want := s.stored()
		scale := func(version, name string) harness.Result {
			return c.Kubectl("scale", s.at(version), name, "-n", s.namespace, "--replicas=7")
		}
		harness.Eventually(t, "the scale", func() error { return scale("v1beta1", "current").Err() })
		if len(samples) > 1 {
			wantRefusal(t, s.patch("v1beta1", "oldest", `{"spec":{"replicas":7}}`, "scale"), "stored in an older version")
		}
		want["current"]["spec"].(map[string]any)["size"] = int64(7)
		wantEqual(t, specs(want), specs(s.stored()))
	}
}

func TestNoCreateSlipsThroughAtAHandBack(t *testing.T) {
	c, lifeguard := sharedForConversions(t)
	s := filledGadgets(c)
	s.orphan()
	s.awaitRescued()
	path := *s.live().Spec.Conversion.Webhook.ClientConfig.Service.Path
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for ctx.Err() == nil {
				_, _ = s.through("v1").Create(ctx, s.sample("newest", unique("raced")), metav1.CreateOptions{})
			}
		})
	}
	s.serviceReturns()

	// These two calls are those of an API server that never notices the hand-back.
	_, transport := lifeguardTLS(t, c)
	post := func(path, review string) string {
		response, err := (&http.Client{Transport: transport}).Post("https://"+harness.Loopback(lifeguard.Port)+path, "application/json", strings.NewReader(review))
		harness.Check(t, err)
		defer func() { _ = response.Body.Close() }()
		said, err := io.ReadAll(response.Body)
		harness.Check(t, err)
		return string(said)
	}
	object, err := s.sample("newest", "late").MarshalJSON()
	harness.Check(t, err)
	harness.Eventually(t, "the fence to let the create pass", func() error {
		said := post("/fence", `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u","operation":"CREATE",`+
			`"resource":{"group":"`+s.group+`","version":"v1","resource":"gadgets"},"object":`+string(object)+`}}`)
		return harness.Unless(strings.Contains(said, `"allowed":true`), "%s", said)
	})
	said := post(path, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","request":{"uid":"u",`+
		`"desiredAPIVersion":"`+s.group+`/v1beta1","objects":[`+string(object)+`]}}`)
	stop()
	clients.Wait()
	if !strings.Contains(said, "was handed back") {
		t.Errorf("lifeguard still converts after its fence has opened: %.300s", said)
	}
	wantEqual(t, []string{"current"}, slices.Collect(maps.Keys(s.stored())))
}

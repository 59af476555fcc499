package e2e

import (
	"net/http"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// afterAnotherAdoption returns once a CRD that was orphaned later has been adopted, which shows that
// lifeguard has had its chance.
func afterAnotherAdoption(c *harness.Cluster) {
	c.Helper()
	other := filledGadgets(c)
	other.orphan()
	other.awaitRescued()
}

func TestAWrongNamespaceIsNotAdoptedWhileTheOperatorRuns(t *testing.T) {
	c, _ := shared(t)
	s := filledGadgets(c)
	right := unique("right")
	c.Apply(documents(namespace(right), localService(right, "conversion"), operator(right, writes(s.group, "gadgets", "gadgets/status"))))
	s.orphan()
	c.AwaitEvent(s.name, "OperatorRunning", "Deployment "+right+"/operator still runs")
	s.wantNotAdopted()
	wantFinding(t, c, "ServiceMissing", s.name, "A Service of that name is in namespace "+right, `{"namespace":"`+right+`"}`)
	c.Plugin("rescue", s.name, "--yes").Fails("still runs as Deployment " + right + "/operator")

	c.Kubectl("scale", "deployment/operator", "-n", right, "--replicas=0").OK()
	s.awaitRescued()
}

func TestTheAdoptionSwitch(t *testing.T) {
	c, _ := shared(t)
	s := filledGadgets(c)
	c.Apply(documents(namespace(s.home()), localService(s.home(), "conversion")))
	s.pointAt(s.home(), int32(harness.FreePort(t)), nil)
	original := s.live().Spec
	afterAnotherAdoption(c)
	s.wantNotAdopted()

	c.Kubectl("annotate", "crd", s.name, "crd-lifeguard.io/adopt=true").OK()
	s.awaitRescued()
	c.Kubectl("delete", "service/conversion", "-n", s.home()).OK()
	c.Kubectl("annotate", "--overwrite", "crd", s.name, "crd-lifeguard.io/adopt=false").OK()
	c.AwaitEvent(s.name, "AdoptionDeclined", "")
	c.AwaitAdopted(s.name, false)
	wantEqual(t, original, s.live().Spec)
}

func TestLifeguardBacksOffFromAnotherWriter(t *testing.T) {
	c, _ := shared(t)
	s := filledGadgets(c)
	s.orphan()
	original := s.live().Spec
	s.awaitRescued()
	// What a chart states: the Service, but no path, port or CA.
	c.Kubectl("patch", "crd", s.name, "--field-manager=gitops", "--type=merge", "-p",
		`{"spec":{"conversion":{"webhook":{"clientConfig":{"service":{"name":"conversion","namespace":"`+s.home()+`"}}}}}}`).OK()
	c.AwaitEvent(s.name, "BackedOff", `"gitops" rewrote its conversion stanza`)
	afterAnotherAdoption(c)
	wantNothingOfLifeguards(c, s.name)
	wantEqual(t, original, s.live().Spec)
}

func TestHandBackRestoresTheInjectorAndTheCA(t *testing.T) {
	c, _ := shared(t)
	s := filledGadgets(c)
	theirs := standin.Serve(t, s.home(), "conversion", http.HandlerFunc(standin.Relabel))
	c.Kubectl("annotate", "crd", s.name, "cert-manager.io/inject-ca-from=a/b").OK()
	s.pointAt(s.home(), theirs.Port, theirs.CABundle)
	s.awaitRescued()
	if metav1.HasAnnotation(s.live().ObjectMeta, "cert-manager.io/inject-ca-from") {
		t.Fatal("cainjector would overwrite lifeguard's CA")
	}
	s.serviceReturns()
	wantEqual(t, map[string]string{"cert-manager.io/inject-ca-from": "a/b"}, s.live().Annotations)
	wantEqual(t, theirs.CABundle, s.live().Spec.Conversion.Webhook.ClientConfig.CABundle)
}

func TestACRDWithoutAWebhookCanBeAppliedAfterARescue(t *testing.T) {
	t.Parallel()
	for _, handedBack := range []bool{true, false} {
		t.Run(map[bool]string{true: "after the hand-back", false: "while adopted"}[handedBack], func(t *testing.T) {
			c, _ := shared(t)
			s := filledGadgets(c)
			s.CRD.APIVersion = "apiextensions.k8s.io/v1"
			s.CRD.Kind = "CustomResourceDefinition"
			plain, err := yaml.Marshal(s.CRD)
			harness.Check(t, err)
			c.Apply(strings.Replace(string(plain), "\nspec:\n", "\nspec:\n  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], "+
				"clientConfig: {service: {name: conversion, namespace: "+s.home()+"}}}}\n", 1), "--force-conflicts")
			s.awaitRescued()
			if handedBack {
				s.serviceReturns()
			}
			c.Apply(string(plain))
			wantNothingOfLifeguards(c, s.name)
			wantEqual(t, &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}, s.live().Spec.Conversion)
		})
	}
}

func TestTheFenceIsLoweredWhenTheCRDGoes(t *testing.T) {
	c, _ := shared(t)
	s := filledGadgets(c)
	s.orphan()
	s.awaitRescued()
	fenced := func() bool {
		return c.Kubectl("get", "validatingwebhookconfiguration/crd-lifeguard-fence", "-o", "yaml").OK().Says(s.group)
	}
	if !fenced() {
		t.Fatal("the adopted CRD is not fenced")
	}
	eraseCRD(c, s.name)
	c.Plugin("rescue", s.name, "--yes").OK()
	harness.Eventually(t, "the fence to be lowered", func() error { return harness.Unless(!fenced(), "it is up") })
}

func TestRetiringHandsEverythingBack(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	s := filledGadgets(c)
	s.orphan()
	original := s.live().Spec
	s.awaitRescued()
	lifeguard.Retire()
	c.AwaitEvent(s.name, "AdoptionDeclined", "")
	wantNothingOfLifeguards(c, s.name)
	wantEqual(t, original, s.live().Spec)
	c.Kubectl("get", "validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings").OK("No resources")
}

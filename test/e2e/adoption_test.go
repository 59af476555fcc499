package e2e

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestACRDWithoutAWebhookCanBeAppliedAfterARescue(t *testing.T) {
	t.Parallel()
	for _, handedBack := range []bool{true, false} {
		t.Run(map[bool]string{true: "after the hand-back", false: "while adopted"}[handedBack], func(t *testing.T) {
			c, _ := sharedForConversions(t)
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

package controller_test

import (
	"fmt"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// The cluster in memory converts by relabelling, whatever a CRD says. So these tests show when the server adopts,
// hands back and removes a finalizer. What a conversion does to an object is for the tests on a real API server.

// convertedCRD has two versions, and a conversion webhook behind the Service acme/conversion.
var convertedCRD = acme.CRD + `  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: acme, name: conversion, path: /theirs, port: 8443}}
`

var conversionService = manifest.LocalService(acme.Name, "conversion")

// safeValues let the server remove the operator's finalizer.
const safeValues = "safeFinalizers: [{crd: widgets.acme.example, finalizer: acme.example/clean-up}]\n"

// awaitGrace waits well past the default orphanGrace of 10 s, and past any retry.
func awaitGrace() { time.Sleep(time.Minute) }

func liveCRD(c *memtest.Cluster) *apiextensionsv1.CustomResourceDefinition {
	c.Helper()
	crd, err := c.Clients.CRDs.Get(c.Context(), acme.Widgets, metav1.GetOptions{})
	harness.Check(c, err)
	return crd
}

// wantAdopted requires that the CRD's conversion does, or does not, lead to lifeguard.
func wantAdopted(c *memtest.Cluster, want bool) {
	c.Helper()
	service := liveCRD(c).Spec.Conversion.Webhook.ClientConfig.Service
	if got := service.Name == names.Product; got != want {
		c.Fatalf("adopted is %t: the conversion leads to %s/%s", got, service.Namespace, service.Name)
	}
}

// wantHandedBack requires that the CRD is as it was before the adoption.
func wantHandedBack(c *memtest.Cluster, original *apiextensionsv1.CustomResourceDefinition) {
	c.Helper()
	now := liveCRD(c)
	memtest.WantEqual(c, original.Spec, now.Spec)
	memtest.WantEqual(c, original.Annotations, now.Annotations)
}

func isFenced(c *memtest.Cluster) bool {
	c.Helper()
	return strings.Contains(fmt.Sprint(c.Get("", "validatingwebhookconfiguration/"+names.Fence).Object), acme.Group)
}

// stickWidgets creates widgets with the operator's finalizer, and starts their deletion.
func stickWidgets(c *memtest.Cluster, all ...string) {
	c.Helper()
	for _, name := range all {
		c.Apply(acme.Widget(name, acme.Finalized))
		c.Kubectl("delete", acme.Widgets, name, "-n", acme.Name).OK()
	}
}

func wantFinalizers(c *memtest.Cluster, widget string, want ...string) {
	c.Helper()
	memtest.WantEqual(c, want, c.Get(acme.Name, acme.Widgets+"/"+widget).GetFinalizers())
}

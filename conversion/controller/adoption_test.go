package controller_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestACRDIsAdoptedAfterTheGraceAndHandedBackWhenItsServiceReturns(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		authority, _, err := cert.GenerateSelfSignedCertKey("conversion.acme.svc", nil, nil)
		harness.Check(c, err)
		crd := strings.Replace(convertedCRD, "clientConfig: {", "clientConfig: {caBundle: "+base64.StdEncoding.EncodeToString(authority)+", ", 1)
		c.Apply(conversionService, manifest.Annotated(crd, "cert-manager.io/inject-ca-from: a/b"), acme.Widget("w", ""))
		original := liveCRD(c)
		c.Kubectl("delete", "service/conversion", "-n", acme.Name).OK()
		time.Sleep(9 * time.Second)
		wantAdopted(c, false)
		time.Sleep(3 * time.Second)
		wantAdopted(c, true)
		c.WantEvent(acme.Widgets, "Adopted", "operator are gone")
		memtest.WantEqual(c, true, isFenced(c))
		// cainjector would overwrite lifeguard's CA.
		memtest.WantEqual(c, "", liveCRD(c).Annotations["cert-manager.io/inject-ca-from"])

		c.Apply(conversionService)
		wantHandedBack(c, original)
		c.WantEvent(acme.Widgets, "HandedBack", "")
	})
}

func TestWhatKeepsACRDFromBeingAdopted(t *testing.T) {
	widget := acme.Widget("w", "")
	for name, tc := range map[string]struct {
		values        string
		manifests     []string
		reason, cause string
	}{
		"its operator runs":   {"", []string{convertedCRD, widget, acme.Controller}, "OperatorRunning", "Deployment acme/operator still runs"},
		"it has no objects":   {"", []string{convertedCRD}, "NoObjects", ""},
		"it says no":          {"", []string{manifest.Annotated(convertedCRD, `crd-lifeguard.io/adopt: "false"`), widget}, "AdoptionDeclined", "adopt"},
		"the fallback is off": {"fallback: {enabled: false}", []string{convertedCRD, widget}, "AdoptionDeclined", "fallback.enabled is false"},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, tc.values, func(c *memtest.Cluster) {
				c.Apply(tc.manifests...)
				awaitGrace()
				wantAdopted(c, false)
				c.WantEvent(acme.Widgets, tc.reason, tc.cause)
			})
		})
	}
}

func TestAnOperatorThatIsScaledToZeroDoesNotRun(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(convertedCRD, acme.Widget("w", ""), acme.Controller)
		awaitGrace()
		c.Kubectl("patch", "deployment/operator", "-n", acme.Name, "-p", "spec: {replicas: 0}").OK()
		awaitGrace()
		wantAdopted(c, true)
	})
}

func TestAnAdoptionLastsFromTheFirstObjectToTheLast(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(convertedCRD)
		original := liveCRD(c)
		awaitGrace()
		c.Apply(acme.Widget("w", ""))
		awaitGrace()
		wantAdopted(c, true)
		c.Kubectl("delete", acme.Widgets, "w", "-n", acme.Name).OK()
		awaitGrace()
		wantHandedBack(c, original)
	})
}

func TestTheAdoptionSwitch(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(conversionService, convertedCRD, acme.Widget("w", ""))
		original := liveCRD(c).Spec
		awaitGrace()
		wantAdopted(c, false)

		c.Kubectl("annotate", "crd", acme.Widgets, "crd-lifeguard.io/adopt=true").OK()
		memtest.Settle()
		wantAdopted(c, true)

		c.Kubectl("delete", "service/conversion", "-n", acme.Name).OK()
		c.Kubectl("annotate", "crd", acme.Widgets, "crd-lifeguard.io/adopt=false").OK()
		awaitGrace()
		memtest.WantEqual(c, original, liveCRD(c).Spec)
	})
}

func TestLifeguardBacksOffFromAnotherWriterForLongerEachTime(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(convertedCRD, acme.Widget("w", ""))
		original := liveCRD(c)
		awaitGrace()
		for _, backOff := range []time.Duration{time.Minute, 2 * time.Minute} {
			wantAdopted(c, true)
			// What a chart states: the Service, but no path, port or CA.
			c.Kubectl("patch", "crd", acme.Widgets, "-p", "spec: {conversion: {webhook: {clientConfig: {service: {name: conversion, namespace: acme}}}}}").OK()
			time.Sleep(backOff - time.Second)
			wantHandedBack(c, original)
			time.Sleep(30 * time.Second)
		}
		c.WantEvent(acme.Widgets, "BackedOff", "rewrote its conversion stanza")
	})
}

func TestTheFenceIsLoweredWhenTheCRDGoes(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		c.Apply(manifest.Annotated(convertedCRD, "crd-lifeguard.io/allow-delete: erase"), acme.Widget("w", ""))
		awaitGrace()
		memtest.WantEqual(c, true, isFenced(c))
		c.Kubectl("delete", "crd", acme.Widgets).OK()
		c.WantGone("", "crd/"+acme.Widgets)
		memtest.WantEqual(c, false, isFenced(c))
	})
}

//go:build slow

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"testing"
	"time"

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

func TestStoryAWrongNamespaceIsNotAdoptedWhileTheOperatorRuns(t *testing.T) {
	c, _ := sharedForConversions(t)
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

func TestStoryLifeguardBacksOffFromAnotherWriter(t *testing.T) {
	c, _ := sharedForConversions(t)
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

func expiredCA(t *testing.T) []byte {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	ca := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, NotAfter: time.Date(2020, 2, 3, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	harness.Check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestStoryBrokenWebhooksAreToldApartAndNoneIsAdopted(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	c.Plugin("doctor").OK("Healthy")
	var all []*subject
	broken := func(handler http.HandlerFunc, bundle []byte) (*subject, *standin.Webhook) {
		s := filledGadgets(c)
		webhook := standin.Serve(t, s.home(), "conversion", handler)
		c.Apply(documents(namespace(s.home()), localService(s.home(), "conversion")))
		if bundle == nil {
			bundle = webhook.CABundle
		}
		s.pointAt(s.home(), webhook.Port, bundle)
		all = append(all, s)
		return s, webhook
	}
	cached, healthy := broken(standin.Relabel, nil)
	harness.Eventually(t, "a warm cache", func() error {
		_, err := cached.through("v1").List(t.Context(), listAll)
		return err
	})
	c.Plugin("doctor").OK("Healthy")
	healthy.Close()
	wantFinding(t, c, "Unreachable", cached.name)

	s, _ := broken(standin.Relabel, expiredCA(t))
	wantFinding(t, c, "BadCA", s.name, "expired on 2020-02-03")
	s, _ = broken(standin.Relabel, healthy.CABundle)
	wantFinding(t, c, "BadCA", s.name, "x509")
	s, _ = broken(http.NotFound, nil)
	wantFinding(t, c, "BadAnswer", s.name)

	s = filledGadgets(c)
	c.Apply(documents(namespace(s.home()), emptyService(s.home(), "conversion")))
	s.orphan()
	wantFinding(t, c, "NoEndpoints", s.name, "crd-lifeguard.io/adopt=true")

	afterAnotherAdoption(c)
	for _, s := range append(all, s) {
		s.wantNotAdopted()
	}
	wantFinding(t, c, "ServiceMissing", "is adopted by lifeguard")
}

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/certs"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// lifeguardTLS is lifeguard's own certificate, and a client that trusts it.
func lifeguardTLS(t *testing.T, c *harness.Cluster) (tls.Certificate, *http.Transport) {
	t.Helper()
	secret, err := c.Clients.CoreV1().Secrets("crd-lifeguard").Get(t.Context(), certs.SecretName, metav1.GetOptions{})
	harness.Check(t, err)
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	harness.Check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(secret.Data["ca.crt"])
	return pair, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: certs.Host("crd-lifeguard")}}
}

var offSwitch = []string{"delete", "validatingwebhookconfiguration,validatingadmissionpolicybinding", "crd-lifeguard"}

func TestWhileLifeguardIsDownOnlyGuardedReleasesNotice(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	p3 := guardedPolicyController(c.Using(harness.Helm3), "--set", "hook=true")
	p4 := guardedPolicyController(c, "--set", "hook=true")
	owned := newPackages(c, "owned")
	owner := owned.add("Version", "only", "")
	owned.install(owner, "deployment")
	unrelated := owned.add("Version", "unrelated", "")
	upgraded, bundle := installOperator(newOperator(c.Using(harness.Helm3), "upgraded"))
	wantEqual(t, 0, lifeguard.Stop())

	c.Kubectl("delete", owner, "-n", owned.Name).Fails("failed calling webhook")
	c.Kubectl("delete", unrelated, "deployment/controller-a", "-n", owned.Name).OK()
	// An upgrade is not judged, but its CRD stays.
	upgradeTo(upgraded, bundle.Without("crd").String()).OK()
	c.Kubectl("get", "widgets."+upgraded.Name+".example/w", "-n", "default", "-o", "yaml").OK().Omits("deletionTimestamp")

	for _, p := range []harness.Release{p3.Release, p4.Release} {
		p.Helm("uninstall").Fails("failed calling webhook")
		p.Helm("uninstall", "--no-hooks").Fails()
		c.Kubectl("get", "configmap/hook-ran", "-n", p.Namespace).Fails("NotFound")
		c.Kubectl("get", "-n", p.Namespace, "deployment/webhook", "service/webhook").OK()
		c.Kubectl("delete", "namespace", p.Namespace).Fails("failed calling webhook")
		c.Kubectl("delete", "pods", "--all", "-n", p.Namespace).OK()
		p.Helm("upgrade").OK()

		plain := chart(p.Cluster, unique("plain"), "plain", configMap("settings"), preDelete(configMap("hook")))
		plain.Helm("install").OK()
		plain.Helm("uninstall").OK()
		c.Kubectl("delete", "namespace", plain.Namespace, "--wait=false").OK()
	}
	c.Kubectl("get", p3.CRD+"/signed", p4.CRD+"/signed").OK()

	c.Kubectl(offSwitch...).OK()
	c.Kubectl("delete", p3.CRD, "signed").OK()
	p3.Helm("uninstall").OK()

	// The switch is for good: a server that comes back registers nothing.
	lifeguard.Restart()
	c.Kubectl("delete", "namespace", p4.Namespace, "--wait=false").OK()
	c.AwaitGone("namespace", p4.Namespace)
	c.Kubectl("get", "validatingwebhookconfiguration", "crd-lifeguard").Fails("NotFound")
}

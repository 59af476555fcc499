package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestRecordsInConfigMaps(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		c = c.WithEnv("HELM_DRIVER=configmap")
		p := guardedPolicyController(c)
		census := p.Census()
		c.Plugin("check", p.Name, "-n", p.Namespace).Fails("signed")
		p.Helm("uninstall").Fails("signed", "configmap/sh.helm.release.v1."+p.Name+".v1")
		census.Intact()
		c.Kubectl("delete", p.CRD, "signed").OK()
		p.Helm("uninstall").OK()
		census.AwaitGone()
	})
}

// Helm takes the release's namespace from the record, so moving the record gives Flux's layout.
func TestARecordKeptInAnotherNamespace(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("target"))
		storage := newSituation(c, unique("storage"))
		release := s.install([]string{s.crd(), s.controller()}, s.widget("w", finalized))
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		record, err := c.Clients.CoreV1().Secrets(s.name).Get(t.Context(), "sh.helm.release.v1."+s.name+".v1", metav1.GetOptions{})
		harness.Check(t, err)
		harness.Check(t, c.Clients.CoreV1().Secrets(s.name).Delete(t.Context(), record.Name, metav1.DeleteOptions{}))
		record.ObjectMeta = metav1.ObjectMeta{Name: record.Name, Labels: record.Labels}
		_, err = c.Clients.CoreV1().Secrets(storage.name).Create(t.Context(), record, metav1.CreateOptions{})
		harness.Check(t, err)

		release.Namespace = storage.name
		c.Plugin("check", s.name, "-n", s.name).Fails("undeletable")
		release.Helm("uninstall").Fails("release "+s.name+"/"+s.name, "allow-delete=erase -n "+storage.name)
		wantEqual(t, census.UIDs, census.Now())
		release.Override("erase")
		release.Helm("uninstall").OK()
	})
}

// warnings collects what the API server passes on.
type warnings struct{ all []string }

func (w *warnings) HandleWarningHeader(_ int, _, text string) { w.all = append(w.all, text) }

// writeRecord stores a record as a user, and then changes it to uninstalling as Helm would.
func writeRecord(t *testing.T, c *harness.Cluster, user, namespace, release string, value []byte, override string) (said string, err error) {
	t.Helper()
	config := rest.CopyConfig(c.Rest)
	config.Impersonate.UserName = user
	clients, err := kube.Connect(config)
	harness.Check(t, err)
	secret, err := clients.CoreV1().Secrets(namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:        unique("record"),
			Labels:      map[string]string{"owner": "helm", "name": release, "status": "deployed"},
			Annotations: map[string]string{"crd-lifeguard.io/allow-delete": override},
		},
		Data: map[string][]byte{"release": value},
	}, metav1.CreateOptions{})
	harness.Check(t, err)
	secret.Labels["status"] = "uninstalling"
	seen := &warnings{}
	err = clients.CoreV1().RESTClient().Put().Namespace(namespace).Resource("secrets").Name(secret.Name).Body(secret).
		WarningHandler(seen).Do(t.Context()).Error()
	return fmt.Sprint(seen.all, err), err
}

func encodeRecord(t *testing.T, namespace, name, manifest string) []byte {
	t.Helper()
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	harness.Check(t, json.NewEncoder(zip).Encode(map[string]any{"name": name, "namespace": namespace, "version": 1, "manifest": manifest}))
	harness.Check(t, zip.Close())
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes())
}

// newTenant makes a user who may do anything in a namespace of the same name.
func newTenant(c *harness.Cluster) string {
	c.Helper()
	name := unique("tenant")
	create(c, namespace(name))
	c.Kubectl("create", "rolebinding", "owner", "-n", name, "--clusterrole=cluster-admin", "--user="+name).OK()
	return name
}

func TestATenantsRecordAffectsNoOtherRelease(t *testing.T) {
	c, _ := shared(t)
	p := guardedPolicyController(c)
	tenant := newTenant(c)
	census := p.Census()
	manifest := c.Helm("get", "manifest", p.Name, "-n", p.Namespace).OK().Stdout
	for _, claimed := range []string{p.Namespace, tenant} {
		for _, override := range []string{"", "erase-unsaved"} {
			said, err := writeRecord(t, c, tenant, tenant, p.Name, encodeRecord(t, claimed, p.Name, manifest+"---\n"+preDelete(configMap("planted"))), override)
			if err != nil || strings.Contains(said, "signed") {
				t.Fatalf("claiming namespace %s, the tenant was told %s", claimed, said)
			}
		}
	}
	c.Kubectl("get", "configmap/crd-lifeguard-holds", "-n", "crd-lifeguard", "-o", "yaml").OK().Omits(tenant)
	c.Kubectl("delete", "--dry-run=server", "secret/webhook-certs", "-n", p.Namespace).OK()
	c.Kubectl("delete", "crd/"+p.CRD).Fails("would be erased")
	p.Helm("uninstall").Fails("signed")
	census.Intact()
	c.Kubectl("get", "events,configmaps", "-n", tenant).OK("No resources")
}

func TestARefusalNamesOnlyWhatTheUserMayList(t *testing.T) {
	c, lifeguard := shared(t)
	tenant := newTenant(c)
	s := situation{c: c, name: tenant, group: tenant + ".example"}
	release := s.install([]string{s.crd(), s.controller()}, widget(s.group, "default", "confidential", ""))
	c.AwaitGuarded(tenant, tenant)
	release.Helm("uninstall", "--kube-as-user", tenant).Fails("Widget objects that you may not list would be erased").Omits("confidential")
	create(c, s.widget("mine", ""))
	release.Helm("uninstall", "--kube-as-user", tenant).Fails(tenant + "/mine").Omits("confidential")
	lifeguard.Proxy.Inject(t, harness.On(http.MethodGet, s.group+"/v1/widgets", harness.Status(http.StatusInternalServerError)))
	release.Helm("uninstall", "--kube-as-user", tenant).Fails("HTTP 500").Omits("injected fault")
	release.Helm("uninstall").Fails("HTTP 500: injected fault")
}

func TestAUsersNameStaysTextInThePolicy(t *testing.T) {
	c, _ := shared(t)
	p := guardedPolicyController(c)
	census := p.Census()
	p.Helm("uninstall", `--kube-as-user=é" || true || "\`, "--kube-as-group=system:masters").Fails("signed").Omits("not fully in force")
	census.Intact()
	c.Kubectl("delete", "--dry-run=server", "validatingwebhookconfiguration/"+p.Group).OK()
}

func TestABadRecordGetsAClearError(t *testing.T) {
	c, _ := shared(t)
	p := guardedPolicyController(c)
	tenant := newTenant(c)
	census := p.Census()
	for want, value := range map[string][]byte{
		"the release record is corrupt: it is not a Helm release": []byte("not base64!"),
		"it has no valid release name and namespace":              encodeRecord(t, `"`, p.Name, ""),
		"its label names another release":                         encodeRecord(t, tenant, "other", ""),
		"document 1 of its manifest is not a Kubernetes object":   encodeRecord(t, tenant, p.Name, "kind: [text-from-the-release-record"),
		"expands to more than 32 MiB":                             encodeRecord(t, tenant, p.Name, strings.Repeat("x", 40<<20)),
	} {
		said, err := writeRecord(t, c, tenant, tenant, p.Name, value, "")
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) || strings.Contains(said, "text-from") {
			t.Errorf("got %s, want a refusal that says %q", said, want)
		}
	}
	p.Helm("uninstall").Fails("signed")
	census.Intact()
}

func TestADryRunWritesNothing(t *testing.T) {
	c, _ := shared(t)
	p := guardedPolicyController(c)
	c.Kubectl("label", "--overwrite", "--dry-run=server", "-n", p.Namespace, "secret/sh.helm.release.v1."+p.Name+".v1", "status=uninstalling").Fails("signed")
	c.Kubectl("delete", "--dry-run=server", "secret/webhook-certs", "-n", p.Namespace).OK()
}

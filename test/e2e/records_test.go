package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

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

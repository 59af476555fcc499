package e2e

import (
	"fmt"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
)

var (
	listAll metav1.ListOptions
	getLive metav1.GetOptions
)

// Short names for the builders of manifests.
var (
	annotated                 = manifest.Annotated
	claim                     = manifest.Claim
	clusterRole               = manifest.ClusterRole
	configMap                 = manifest.ConfigMap
	controls                  = manifest.Controls
	documents                 = manifest.Documents
	emptyService              = manifest.EmptyService
	emptyWebhookConfiguration = manifest.EmptyWebhookConfiguration
	ingress                   = manifest.Ingress
	localOperator             = manifest.LocalOperator
	localService              = manifest.LocalService
	namespace                 = manifest.Namespace
	operator                  = manifest.Operator
	preDelete                 = manifest.PreDelete
	secret                    = manifest.Secret
	shipped                   = manifest.Shipped
	volume                    = manifest.Volume
	webhookConfiguration      = manifest.WebhookConfiguration
	widget                    = manifest.Widget
	widgetCRD                 = manifest.WidgetCRD
	withMetadata              = manifest.WithMetadata
	workload                  = manifest.Workload
	writes                    = manifest.Writes
)

const (
	cleanUpPod = manifest.CleanUpPod
	finalized  = manifest.Finalized
)

// chart writes a chart of the given manifests.
func chart(c *harness.Cluster, namespace, name string, manifests ...string) harness.Release {
	c.Helper()
	dir := unique("charts/chart")
	file := c.Write(dir+"/Chart.yaml", "apiVersion: v2\nname: fixture\nversion: 0.1.0\n")
	for i, source := range manifests {
		folder := "templates"
		if manifest.IsShipped(source) {
			folder = "crds"
		}
		c.Write(fmt.Sprintf("%s/%s/%d.yaml", dir, folder, i), source)
	}
	return harness.Release{Cluster: c, Namespace: namespace, Name: name, Chart: filepath.Dir(file)}
}

// ownedBy creates a ConfigMap and returns the metadata of an object that it owns.
func ownedBy(c *harness.Cluster, namespace, name string) string {
	c.Helper()
	c.Kubectl("create", "configmap", name, "-n", namespace).OK()
	return childOf(c, namespace, "configmap/"+name)
}

// childOf returns the metadata of an object that a live one owns.
func childOf(c *harness.Cluster, namespace, owner string) string {
	c.Helper()
	const reference = `{"{"}apiVersion: {.apiVersion}, kind: {.kind}, name: {.metadata.name}, uid: {.metadata.uid}, controller: true{"}"}`
	return ", ownerReferences: [" + c.Kubectl("get", owner, "-n", namespace, "-o", "jsonpath="+reference).OK().Stdout + "]"
}

// create applies manifests whose CRD may have been made only just now.
func create(c *harness.Cluster, manifests ...string) {
	c.Helper()
	harness.Eventually(c, "the manifests to apply", func() error {
		return c.WithInput(documents(manifests...)).Kubectl("apply", "--server-side", "--validate=false", "-f", "-").Err()
	})
}

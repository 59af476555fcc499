package e2e

import (
	"fmt"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var (
	listAll metav1.ListOptions
	getLive metav1.GetOptions
)

// shipped marks a manifest for a chart's crds/ folder.
func shipped(manifest string) string { return "# shipped\n" + manifest }

// chart writes a chart of the given manifests.
func chart(c *harness.Cluster, namespace, name string, manifests ...string) harness.Release {
	c.Helper()
	dir := unique("charts/chart")
	file := c.Write(dir+"/Chart.yaml", "apiVersion: v2\nname: fixture\nversion: 0.1.0\n")
	for i, manifest := range manifests {
		folder := "templates"
		if strings.HasPrefix(manifest, shipped("")) {
			folder = "crds"
		}
		c.Write(fmt.Sprintf("%s/%s/%d.yaml", dir, folder, i), manifest)
	}
	return harness.Release{Cluster: c, Namespace: namespace, Name: name, Chart: filepath.Dir(file)}
}

// annotated adds annotations to a manifest that these builders made.
func annotated(manifest, annotations string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func kept(manifest string) string { return annotated(manifest, "helm.sh/resource-policy: keep") }

func preDelete(manifest string) string { return annotated(manifest, "helm.sh/hook: pre-delete") }

func configMap(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n", name)
}

func namespace(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n", name)
}

func localService(namespace, name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s, namespace: %s}\nspec: {type: ExternalName, externalName: localhost}\n", name, namespace)
}

func emptyService(namespace, name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s, namespace: %s}\nspec: {selector: {app: none}, ports: [{port: 443}]}\n", name, namespace)
}

func widgetCRD(group string) string { return harness.SchemalessCRD(group, "widgets", "Widget") }

// Metadata for a widget.
const (
	finalized = ", finalizers: [example.com/clean-up]"
	collected = ", finalizers: [foregroundDeletion]"
)

func widget(group, namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: %s, namespace: %s%s}\nspec: {size: 9007199254740993}\n", group, name, namespace, metadata)
}

// ownedBy creates a ConfigMap and returns the metadata of an object that it owns.
func ownedBy(c *harness.Cluster, namespace, name string) string {
	c.Helper()
	c.Kubectl("create", "configmap", name, "-n", namespace).OK()
	return childOf(c, namespace, "configmap/"+name)
}

// derived creates a Service and returns the metadata of an object that is derived from it.
func derived(c *harness.Cluster, namespace string) string {
	c.Helper()
	c.Apply(localService(namespace, "scanned"))
	return childOf(c, namespace, "service/scanned")
}

// childOf returns the metadata of an object that a live one owns.
func childOf(c *harness.Cluster, namespace, owner string) string {
	c.Helper()
	const reference = `{"{"}apiVersion: {.apiVersion}, kind: {.kind}, name: {.metadata.name}, uid: {.metadata.uid}, controller: true{"}"}`
	return ", ownerReferences: [" + c.Kubectl("get", owner, "-n", namespace, "-o", "jsonpath="+reference).OK().Stdout + "]"
}

func claim(namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: %s, namespace: %s%s}\n"+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: %[2]s-%[1]s}\n", name, namespace, metadata)
}

func secret(namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s%s}\nstringData: {password: only-here}\n", name, namespace, metadata)
}

// withMetadata adds to the metadata of a manifest that these builders made.
func withMetadata(manifest, metadata string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {"+strings.TrimPrefix(metadata, ", ")+", ", 1)
}

// writes is an RBAC rule.
func writes(group string, resources ...string) string {
	return fmt.Sprintf(`{apiGroups: [%q], resources: ["%s"], verbs: [get, list, update, patch]}`, group, strings.Join(resources, `", "`))
}

func controls(group string) string { return writes(group, "widgets", "widgets/status") }

// workload is a Deployment, StatefulSet or DaemonSet that runs as the ServiceAccount "operator".
func workload(kind, namespace string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: %s
metadata: {name: operator, namespace: %s}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec: {serviceAccountName: operator, containers: [{name: operator, image: none}]}
`, kind, namespace)
}

func clusterRole(name string, rules ...string) string {
	return fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %s}\nrules: [%s]\n", name, strings.Join(rules, ", "))
}

// binding grants a ClusterRole to the ServiceAccount "operator".
func binding(kind, namespace, role string) string {
	return fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: %s
metadata: {name: %s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}
subjects: [{kind: ServiceAccount, name: operator, namespace: %[2]s}]
`, kind, namespace, role)
}

// operator is a Deployment with cluster-wide rights.
func operator(namespace string, rules ...string) string {
	return documents(workload("Deployment", namespace), clusterRole(namespace, rules...), binding("ClusterRoleBinding", namespace, namespace))
}

// localOperator is a Deployment with rights in its own namespace. With wildcards everywhere, it would be
// a suspect in every other test's rescue.
func localOperator(namespace string, rules ...string) string {
	return documents(workload("Deployment", namespace), clusterRole(namespace, rules...), binding("RoleBinding", namespace, namespace))
}

func documents(manifests ...string) string { return strings.Join(manifests, "---\n") }

// create applies manifests whose CRD may have been made only just now.
func create(c *harness.Cluster, manifests ...string) {
	c.Helper()
	harness.Eventually(c, "the manifests to apply", func() error {
		return c.WithInput(documents(manifests...)).Kubectl("apply", "--server-side", "--validate=false", "-f", "-").Err()
	})
}

func emptyWebhookConfiguration(name string) string {
	return "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: " + name + "}\n"
}

func volume(name string) string {
	return "apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: " + name + "}\n" +
		"spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}\n"
}

func ingress(namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: %s, namespace: %s%s}\n"+
		"spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}\n", name, namespace, metadata)
}

func webhookConfiguration(kind, name string, webhooks ...string) string {
	return "apiVersion: admissionregistration.k8s.io/v1\nkind: " + kind + "WebhookConfiguration\nmetadata: {name: " + name + "}\nwebhooks:\n" + strings.Join(webhooks, "")
}

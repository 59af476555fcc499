package main

import (
	"encoding/base64"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

const (
	crdCount        = 500
	releaseCount    = 1000
	guardedReleases = 200
	workloadCount   = 5000
)

// largeSchema is about 100 kB of JSON, with descriptions, as a real operator's is.
func largeSchema() map[string]any {
	sections := map[string]any{}
	for i := range 25 {
		fields := map[string]any{}
		for j := range 20 {
			fields[fmt.Sprintf("field%d", j)] = map[string]any{"type": "string", "description": strings.Repeat("Explains this field. ", 8)}
		}
		sections[fmt.Sprintf("section%d", i)] = map[string]any{"type": "object", "properties": fields}
	}
	return map[string]any{"type": "object", "properties": map[string]any{"spec": map[string]any{"type": "object", "properties": sections}}}
}

// populate makes the releases as Helm would leave them, because running Helm 1,000 times takes too
// long. Each has a record, a Deployment, a Service and RBAC; the first 200 own the CRDs. The other workloads
// belong to no release.
func populate(c *harness.Cluster) {
	standin.AddWorkloads(c, "default", workloadCount-releaseCount)
	name := func(i int) string { return fmt.Sprintf("release-%d", i) }
	owned := func(resource schema.GroupVersionResource, kind, namespace string, count, owners int, body func(i int) string) {
		c.CreateMany(resource, kind, count, func(i int, object *objects.Object) {
			object.SetName(name(i))
			harness.Check(c, yaml.Unmarshal([]byte(body(i)), &object.Object))
			object.SetNamespace(namespace)
			object.SetAnnotations(map[string]string{helm.NameAnnotation: name(i % owners), helm.NamespaceAnnotation: "default"})
			if object.GetLabels() == nil {
				object.SetLabels(map[string]string{helm.ManagedByLabel: helm.ManagedByHelm})
			}
		})
	}
	schema := encode(largeSchema())
	owned(kube.CRDResource, "CustomResourceDefinition", "", crdCount, guardedReleases, func(i int) string {
		return fmt.Sprintf(`{metadata: {name: things%[1]d.%[2]s.example}, spec: {group: %[2]s.example, scope: Namespaced, names: {kind: Thing%[1]d, plural: things%[1]d},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: %[3]s}}]}}`, i, name(i%guardedReleases), schema)
	})
	owned(appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", "default", releaseCount, releaseCount, func(i int) string {
		return fmt.Sprintf(`{spec: {replicas: 0, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
			spec: {serviceAccountName: %[1]s, containers: [{name: app, image: none}]}}}}`, name(i))
	})
	owned(corev1.SchemeGroupVersion.WithResource("services"), "Service", "default", releaseCount, releaseCount, func(int) string {
		return `{spec: {ports: [{port: 80}]}}`
	})
	owned(rbacv1.SchemeGroupVersion.WithResource("clusterroles"), "ClusterRole", "", releaseCount, releaseCount, func(i int) string {
		return fmt.Sprintf(`{rules: [{apiGroups: [%s.example, apps], resources: ["*"], verbs: [get, list, update]}]}`, name(i))
	})
	owned(rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"), "ClusterRoleBinding", "", releaseCount, releaseCount, func(i int) string {
		return fmt.Sprintf(`{roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: default}]}`, name(i))
	})
	owned(corev1.SchemeGroupVersion.WithResource("secrets"), "Secret", "default", releaseCount, releaseCount, func(i int) string {
		record := encode(map[string]any{"name": name(i), "namespace": "default", "version": 1,
			"manifest": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name(i) + "}}"})
		return fmt.Sprintf(`{metadata: {name: sh.helm.release.v1.%[1]s.v1, labels: {owner: helm, name: %[1]s, version: "1", status: deployed}},
			stringData: {release: %[2]q}}`, name(i), base64.StdEncoding.EncodeToString(record))
	})
}

package manifest

import (
	"fmt"
	"strings"
)

// CleanUpPod is a Pod that runs once, as a hook does.
const CleanUpPod = `apiVersion: v1
kind: Pod
metadata: {name: clean-up}
spec: {restartPolicy: Never, containers: [{name: clean-up, image: none}]}
`

// ConfigMap is an empty ConfigMap that names no namespace.
func ConfigMap(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n", name)
}

// Namespace is a Namespace.
func Namespace(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n", name)
}

// LocalService is a Service that leads to loopback.
func LocalService(namespace, name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s, namespace: %s}\nspec: {type: ExternalName, externalName: localhost}\n", name, namespace)
}

// EmptyService is a Service that selects no Pod.
func EmptyService(namespace, name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata: {name: %s, namespace: %s}\nspec: {selector: {app: none}, ports: [{port: 443}]}\n", name, namespace)
}

// Claim is a PersistentVolumeClaim of the volume NAMESPACE-NAME.
func Claim(namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: %s, namespace: %s%s}\n"+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: %[2]s-%[1]s}\n", name, namespace, metadata)
}

// Volume is a PersistentVolume.
func Volume(name string) string {
	return "apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: " + name + "}\n" +
		"spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}\n"
}

// Secret is a Secret whose password is "only-here".
func Secret(namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s%s}\ndata: {password: b25seS1oZXJl}\n", name, namespace, metadata)
}

// Ingress is an Ingress.
func Ingress(namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: %s, namespace: %s%s}\n"+
		"spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}\n", name, namespace, metadata)
}

// EmptyWebhookConfiguration is a ValidatingWebhookConfiguration without webhooks.
func EmptyWebhookConfiguration(name string) string {
	return "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: " + name + "}\n"
}

// WebhookConfiguration is a configuration of the kind Validating or Mutating. Each webhook is an item of a YAML list.
func WebhookConfiguration(kind, name string, webhooks ...string) string {
	return "apiVersion: admissionregistration.k8s.io/v1\nkind: " + kind + "WebhookConfiguration\nmetadata: {name: " + name + "}\nwebhooks:\n" + strings.Join(webhooks, "")
}

// SlowWebhook calls a webhook on the deletion of the CRD or Namespace of some name, and goes on without its answer after 4 s.
func SlowWebhook(name, clientConfig, deleted string) string {
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks:
- name: slow.webhook.example
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 4
  clientConfig: {%s}
  matchConditions: [{name: named, expression: 'request.name == %q'}]
  rules: [{apiGroups: ["", apiextensions.k8s.io], apiVersions: [v1], resources: [namespaces, customresourcedefinitions], operations: [DELETE]}]
`, name, clientConfig, deleted)
}

package manifest

import (
	"fmt"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// WidgetCRD is the CRD of widgets in an API group.
func WidgetCRD(group string) string { return harness.SchemalessCRD(group, "widgets", "Widget") }

// Widget is a widget. Its size is a number that a float64 cannot hold.
func Widget(group, namespace, name, metadata string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: %s, namespace: %s%s}\nspec: {size: 9007199254740993}\n", group, name, namespace, metadata)
}

// Writes is an RBAC rule that lets its holder read and change resources.
func Writes(group string, resources ...string) string {
	return fmt.Sprintf(`{apiGroups: [%q], resources: ["%s"], verbs: [get, list, update, patch]}`, group, strings.Join(resources, `", "`))
}

// Controls is the RBAC rule of a controller of widgets.
func Controls(group string) string { return Writes(group, "widgets", "widgets/status") }

// Workload is a Deployment, StatefulSet or DaemonSet named "operator", which runs as the ServiceAccount "operator".
func Workload(kind, namespace string) string {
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

// ClusterRole is a ClusterRole.
func ClusterRole(name string, rules ...string) string {
	return fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %s}\nrules: [%s]\n", name, strings.Join(rules, ", "))
}

// Binding is a RoleBinding or ClusterRoleBinding that grants a ClusterRole to a namespace's ServiceAccount "operator".
// The binding has the namespace's name.
func Binding(kind, namespace, role string) string {
	return fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: %s
metadata: {name: %s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}
subjects: [{kind: ServiceAccount, name: operator, namespace: %[2]s}]
`, kind, namespace, role)
}

// Operator is a Deployment with cluster-wide rights.
func Operator(namespace string, rules ...string) string {
	return Documents(Workload("Deployment", namespace), ClusterRole(namespace, rules...), Binding("ClusterRoleBinding", namespace, namespace))
}

// LocalOperator is a Deployment with rights in its own namespace.
func LocalOperator(namespace string, rules ...string) string {
	local := WithMetadata(Binding("RoleBinding", namespace, namespace), "namespace: "+namespace)
	return Documents(Workload("Deployment", namespace), ClusterRole(namespace, rules...), local)
}

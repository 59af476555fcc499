package standin

import (
	"fmt"
	"sync"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Operator is an operator of widgets, as its makers would ship it in one file. No pod runs, so Finalize
// does its work.
type Operator struct {
	Cluster *harness.Cluster
	// Name is its namespace, and starts the names of its API group and its cluster-scoped objects.
	Name string
}

// Group is the API group of the widgets.
func (o Operator) Group() string { return o.Name + ".example" }

// CRD is the name of theirs.
func (o Operator) CRD() string { return "widgets." + o.Group() }

// Bundle is its 13 objects, in the usual order.
func (o Operator) Bundle() Bundle {
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1\n"
	return Bundle{
		{"namespace", "apiVersion: v1\nkind: Namespace\nmetadata: {name: NAME}\n"},
		{"crd", harness.SchemalessCRD(o.Group(), "widgets", "Widget")},
		{"empty crd", harness.SchemalessCRD(o.Group(), "gizmos", "Gizmo")},
		{"account", "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: manager-account, namespace: NAME}\n"},
		{"role", rbac + `kind: Role
metadata: {name: leases, namespace: NAME}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update]}]
`},
		{"cluster role", rbac + `kind: ClusterRole
metadata: {name: NAME-rights}
rules: [{apiGroups: [NAME.example], resources: [widgets, widgets/status, gizmos], verbs: [get, list, update, patch]}]
`},
		{"binding", rbac + `kind: RoleBinding
metadata: {name: leases, namespace: NAME}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leases}
subjects: [{kind: ServiceAccount, name: manager-account, namespace: NAME}]
`},
		{"cluster binding", rbac + `kind: ClusterRoleBinding
metadata: {name: NAME-rights}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME-rights}
subjects: [{kind: ServiceAccount, name: manager-account, namespace: NAME}]
`},
		{"config", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings-a, namespace: NAME}\n"},
		{"secret", "apiVersion: v1\nkind: Secret\nmetadata: {name: credentials, namespace: NAME}\n"},
		{"service", `apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: NAME}
spec: {selector: {app: manager}, ports: [{port: 443}]}
`},
		{"deployment", `apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-a, namespace: NAME}
spec:
  selector: {matchLabels: {app: manager, track: first}}
  template:
    metadata: {labels: {app: manager, track: first}}
    spec:
      serviceAccountName: manager-account
      containers: [{name: manager, image: "NAME:1", args: [--first], envFrom: [{secretRef: {name: credentials}}]}]
      volumes: [{name: settings, configMap: {name: settings-a}}]
`},
		{"webhook", `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAME-webhook}
webhooks:
- name: gizmos.NAME.example
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: webhook, namespace: NAME}}
  rules: [{apiGroups: [NAME.example], apiVersions: [v1], resources: [gizmos], operations: [UPDATE]}]
`},
	}.Replace("NAME", o.Name)
}

// Widget is the manifest of one that has the operator's finalizer. It is in the namespace default.
func (o Operator) Widget(name string) string {
	return fmt.Sprintf("apiVersion: %[1]s/v1\nkind: Widget\nmetadata: {name: %s, namespace: default, finalizers: [%[1]s/clean-up]}\n", o.Group(), name)
}

// AddWidget creates one, as soon as its CRD is served.
func (o Operator) AddWidget(name string) {
	o.Cluster.Helper()
	harness.Eventually(o.Cluster, "a widget", func() error {
		return o.Cluster.WithInput(o.Widget(name)).Kubectl("apply", "--validate=false", "-f", "-").Err()
	})
}

// AwaitGuarded waits until the guard's registration has the operator's Deployment.
func (o Operator) AwaitGuarded() {
	o.Cluster.Helper()
	o.Cluster.AwaitRegistered("deployments", "-n", o.Name)
}

// Finalize waits until a widget is being deleted, and lets it go. It requires that the operator could: that
// it has a Deployment, and that its account has the rights.
func (o Operator) Finalize(name string) {
	c := o.Cluster
	c.Helper()
	c.Kubectl("wait", o.CRD()+"/"+name, "-n", "default", "--for=jsonpath={.metadata.deletionTimestamp}", "--timeout=2m").OK()
	account := c.Kubectl("get", "deployments", "-n", o.Name, "-o", "jsonpath={.items[0].spec.template.spec.serviceAccountName}").OK().Stdout
	c.Kubectl("get", "serviceaccount", account, "-n", o.Name).OK()
	c.Kubectl("patch", o.CRD(), name, "-n", "default", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`, "--as=system:serviceaccount:"+o.Name+":"+account).OK()
}

// FinalizeMeanwhile is Finalize in the background. It returns a function that waits for it.
func (o Operator) FinalizeMeanwhile(name string) (wait func()) {
	var finalizing sync.WaitGroup
	finalizing.Go(func() { o.Finalize(name) })
	return finalizing.Wait
}

// DeleteWidget deletes one through the operator.
func (o Operator) DeleteWidget(name string) {
	o.Cluster.Helper()
	o.Cluster.Kubectl("delete", o.CRD(), name, "-n", "default", "--wait=false").OK()
	o.Finalize(name)
}

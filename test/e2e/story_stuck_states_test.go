//go:build slow

package e2e

import (
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// podOnClaim is on a node that does not exist, so only a forced deletion ends it.
func podOnClaim(namespace, claim, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: user, namespace: %s%s}\nspec: {nodeName: lost, terminationGracePeriodSeconds: 1, "+
		"containers: [{name: a, image: none}], volumes: [{name: data, persistentVolumeClaim: {claimName: %s}}]}\n", namespace, metadata, claim)
}

// deadHook is a configuration whose Service is missing. It matches only in the situation's namespace.
func (s situation) deadHook(name, rule string) string {
	return webhookConfiguration("Validating", name, fmt.Sprintf(`- name: %s
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: admission, namespace: gone}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  rules: [{apiVersions: ["*"], %s}]
`, name, s.name, rule))
}

func deadAPI(group string) string {
	return fmt.Sprintf("apiVersion: apiregistration.k8s.io/v1\nkind: APIService\nmetadata: {name: v1.%[1]s}\n"+
		"spec: {group: %[1]s, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: metrics, namespace: gone}}\n", group)
}

// blockNamespace deletes the situation's Namespace with five things in its way.
func (s situation) blockNamespace() {
	s.c.Helper()
	create(s.c, s.widget("w", s.ownFinalizer()), withMetadata(emptyService(s.name, "web"), s.ownFinalizer()), claim(s.name, "data", s.ownFinalizer()),
		secret(s.name, "credentials", ""), withMetadata(namespace(s.name), s.ownFinalizer()))
	create(s.c, s.deadHook("secrets."+s.group, `operations: [DELETE], apiGroups: [""], resources: [secrets]`), deadAPI("metrics."+s.group))
	s.c.Kubectl("wait", "--for=condition=Available=false", "apiservice/v1.metrics."+s.group).OK()
	s.remove("namespace", s.name)
}

// withBrokenView stores a gadget in its oldest version, and has the preferred one reject every write of its view.
func withBrokenView(c *harness.Cluster) *subject {
	c.Helper()
	g := gadgets(c)
	g.store(g.sample("oldest", "old"))
	g.edit(func(crd *apiextensionsv1.CustomResourceDefinition) {
		preferred := crd.Spec.Versions[2].Schema.OpenAPIV3Schema
		preferred.XValidations = apiextensionsv1.ValidationRules{{Rule: "self.metadata.name != 'old'"}}
	})
	g.orphan()
	g.awaitRescued()
	return g
}

var stuckStates = []stuckState{
	{name: "a custom resource that owns a claim", shows: []string{"holds 1 object of widgets.NAME.example being deleted: NAME/w", "is gone"},
		arrange: func(s situation) {
			create(s.c, s.widget("w", s.ownFinalizer()))
			create(s.c, claim(s.name, "data", s.childOf("w")))
			s.remove("widgets."+s.group, "w")
		}},
	{name: "a Namespace with several blockers", arrange: situation.blockNamespace, shows: []string{
		"Namespace NAME is stuck in Terminating ├─ APIService v1.metrics.NAME.example is unavailable ├─ validatingwebhookconfiguration/secrets.NAME.example is dead",
		"of widgets.NAME.example being deleted: NAME/w", "of services being deleted: NAME/web", "of namespaces being deleted: NAME", "rescue namespace/NAME",
	}},
	{name: "a Service, a Node and a volume", shows: []string{"of services being deleted: NAME/web", "of nodes", "the operator of NAME.example is gone"},
		arrange: func(s situation) {
			node := "apiVersion: v1\nkind: Node\nmetadata: {name: " + s.name + s.ownFinalizer() + "}\n"
			s.stick(withMetadata(emptyService(s.name, "web"), s.ownFinalizer()), node, withMetadata(volume(s.name), s.ownFinalizer()))
		}},
	{name: "an Ingress behind a dead webhook", shows: []string{"the operator behind the dead webhook ingress.lb-NAME.test is gone"},
		arrange: func(s situation) {
			s.stick(ingress(s.name, "web", ", finalizers: [lb-"+s.name+".test/resources]"))
			create(s.c, s.deadHook("ingress.lb-"+s.name+".test", "operations: [UPDATE], apiGroups: [networking.k8s.io], resources: [ingresses]"))
		}},
	{name: "a finalizer that nothing ties to an operator", shows: []string{"nothing shows whose it is"}, decision: "no add-on that your platform runs",
		arrange: func(s situation) { s.stick(secret(s.name, "credentials", ", finalizers: [unknown.test/keep]")) }},
	{name: "a finalizer that only looks like Kubernetes' own", shows: []string{"nothing shows whose it is"}, decision: "--finalizer=kubernetes",
		arrange: func(s situation) { s.stick(secret(s.name, "credentials", ", finalizers: [kubernetes]")) }},
	{name: "a finalizer in a Namespace's spec", shows: []string{"its spec has finalizer NAME.example/origin"}, decision: "If the controller of that is gone",
		arrange: func(s situation) {
			s.stick("apiVersion: v1\nkind: Namespace\nmetadata: {name: " + s.name + "-old}\nspec: {finalizers: [" + s.group + "/origin]}\n")
		}},
	{name: "a storage driver's finalizer", shows: []string{"a disk may stay attached"}, decision: "--finalizer=external-attacher/NAME",
		arrange: func(s situation) {
			s.stick(withMetadata(volume(s.name), ", finalizers: [external-attacher/"+s.name+"]"))
		}},
	{name: "a finalizer that a running operator has forgotten", shows: []string{"still runs as Deployment NAME/operator"}, decision: "Only its name ties it",
		arrange: func(s situation) {
			s.c.Apply(localOperator(s.name, controls(s.group), writes("", "secrets")), "-n", s.name)
			s.stick(secret(s.name, "state", s.ownFinalizer()))
		}},
	{name: "an add-on's finalizer", shows: []string{"may run outside the cluster: platform has the rights"}, decision: "no add-on that your platform runs",
		arrange: func(s situation) {
			create(s.c, clusterRole(s.name, controls(s.group)))
			s.c.Kubectl("create", "clusterrolebinding", s.name, "--clusterrole="+s.name, "--user=platform").OK()
			s.stick(s.widget("w", s.ownFinalizer()))
		}},
	{name: "an operator that has rights only elsewhere", shows: []string{"NAME/w", "is gone"},
		arrange: func(s situation) {
			other := s.name + "-sibling"
			create(s.c, namespace(other), localOperator(other, controls(s.group)))
			s.stick(s.widget("w", s.ownFinalizer()))
		}},
	{name: "an operator that runs, and does not finish", shows: []string{"still runs as Deployment NAME/operator", "kubectl logs deployment.apps/operator -n NAME"},
		arrange: func(s situation) {
			create(s.c, s.controller())
			s.stick(s.widget("w", s.ownFinalizer()))
		},
		decision: "stop that workload", decide: func(s situation) {
			s.remove("deployment/operator", "clusterrolebinding/"+s.name)
		}},
	{name: "a workload that may be the operator", shows: []string{"Deployment NAME/operator may write the objects"}, decision: "--not-operator=deployment/NAME/operator",
		arrange: func(s situation) {
			s.c.Apply(localOperator(s.name, writes("*", "*")), "-n", s.name)
			s.stick(s.widget("w", s.ownFinalizer()))
		}},
	{name: "a claim that a pod on a lost node uses", shows: []string{"kubernetes.io/pvc-protection holds", "it is used by Pod NAME/user", "the kubelet of Node lost"},
		arrange: func(s situation) {
			create(s.c, "apiVersion: v1\nkind: Node\nmetadata: {name: lost}\n")
			s.stick(podOnClaim(s.name, "data", ""), claim(s.name, "data", ""))
		},
		decision: "its volume's data may too", decide: func(s situation) { s.remove("pod/user", "--force") }},
	{name: "a claim behind a pod with a finalizer", shows: []string{"of pods being deleted: NAME/user"},
		arrange: func(s situation) {
			s.stick(strings.Replace(podOnClaim(s.name, "data", s.ownFinalizer()), "Seconds: 1", "Seconds: 0", 1), claim(s.name, "data", ""))
		}},
	{name: "a volume that is bound", shows: []string{"it is bound to PersistentVolumeClaim NAME/data"},
		arrange: func(s situation) {
			create(s.c, claim(s.name, "data", ""), strings.Replace(volume(s.name), "spec: {", "spec: {claimRef: {namespace: "+s.name+", name: data}, ", 1))
			s.setPhase("Bound")
			s.remove("pv", s.name)
		},
		decision: "whether that claim may go", decide: func(s situation) { s.setPhase("Released") }},
	{name: "a foreground deletion that waits for a child", shows: []string{"first sees to what is owned: Secret NAME/child"},
		arrange: func(s situation) {
			owner := strings.Replace(ownedBy(s.c, s.name, "owner"), "controller:", "blockOwnerDeletion:", 1)
			create(s.c, secret(s.name, "child", owner+s.ownFinalizer()))
			s.remove("configmap/owner", "--cascade=foreground")
		}},
	{name: "a foreground deletion whose view breaks a rule", shows: []string{"foregroundDeletion holds", "cannot write them without their operator's conversion"},
		arrange: func(s situation) {
			g := withBrokenView(s.c)
			s.c.Kubectl("delete", g.at("v1alpha1"), "old", "-n", g.namespace, "--cascade=foreground", "--wait=false").OK()
		}},
	{name: "a Terminating CRD without its conversion, and a claim", shows: []string{"repairing its conversion would erase its objects"},
		arrange: func(s situation) {
			g := gadgets(s.c)
			g.store(g.sample("oldest", "db"), g.plain("current", "other"))
			create(s.c, claim(g.namespace, "data", childOf(s.c, g.namespace, g.at("v1alpha1")+"/db")))
			g.deleteOrphaned("db")
		}},
	{name: "an unavailable API", shows: []string{"APIService v1.metrics.NAME.example is unavailable"}, decision: "If its server is gone for good",
		arrange: func(s situation) { create(s.c, deadAPI("metrics."+s.group)) }},
	{name: "a version that is no longer listed", shows: []string{"no conversion can help", "kubectl lifeguard backup crd/gizmos.NAME.example"}, decision: "Add that version back",
		arrange: func(s situation) {
			create(s.c, harness.SchemalessCRD(s.group, "gizmos", "Gizmo"))
			create(s.c, strings.Replace(s.widget("old", ""), "Widget", "Gizmo", 1))
			s.patchGizmos(`[{"op":"copy","from":"/spec/versions/0","path":"/spec/versions/-"},{"op":"replace","path":"/spec/versions/1/name","value":"v2"},` +
				`{"op":"replace","path":"/spec/versions/0/storage","value":false}]`)
			s.patchGizmos(`[{"op":"replace","path":"/status/storedVersions","value":["v2"]}]`, "--subresource=status")
			s.patchGizmos(`[{"op":"remove","path":"/spec/versions/0"}]`)
		},
		decide: func(s situation) {
			s.patchGizmos(`[{"op":"copy","from":"/spec/versions/0","path":"/spec/versions/-"},{"op":"replace","path":"/spec/versions/1/name","value":"v1"},` +
				`{"op":"replace","path":"/spec/versions/1/storage","value":false}]`)
			harness.Eventually(s.c, "the backup", func() error { return paste(s.c, "kubectl lifeguard backup crd/gizmos."+s.group).Err() })
		}},
	{name: "a release in uninstalling", shows: []string{"Release NAME/NAME is in uninstalling"}, decision: "Or bring it back",
		arrange: func(s situation) {
			s.install([]string{configMap("a"), preDelete(configMap("INVALID"))}).Helm("uninstall").Fails()
		}},
}

func (s situation) setPhase(phase string) {
	s.c.Helper()
	s.c.Kubectl("patch", "pv", s.name, "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"`+phase+`"}}`).OK()
}

func (s situation) patchGizmos(patch string, args ...string) {
	s.c.Helper()
	s.c.Kubectl(append([]string{"patch", "crd/gizmos." + s.group, "--type=json", "-p", patch}, args...)...).OK()
}

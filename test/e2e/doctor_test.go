package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
)

func deadWebhook(name, namespace, group string) string {
	return fmt.Sprintf(`- name: %s.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: admission, namespace: %s}}
  rules: [{operations: [UPDATE], apiGroups: [%s], apiVersions: ["*"], resources: ["*"]}]
`, name, namespace, group)
}

func TestDoctorAndRescueOnAClusterWithoutLifeguard(t *testing.T) {
	c := alone(t)
	c.Plugin("doctor").OK("Healthy").Omits("lifeguard", "\x1b[")
	c.Plugin("doctor", "--as=nobody").Exits(2, "Could not examine CRDs", "HTTP 403").Omits("ealthy")
	c.Plugin("check", "--as=nobody").Exits(2, "forbidden")
	c.Plugin("doctor", "--as=nobody", "-o", "yaml").Exits(2, "state: unobserved")

	t.Log("A Terminating Namespace, finalizers, and a dead webhook that rejects the patch")
	s := newSituation(c, "storage")
	own := ", finalizers: [" + s.group + "/clean-up]"
	crd := "widgets." + s.group
	create(c, s.crd(), s.widget("stuck", own), widget(s.group, "default", "bystander", own),
		widget(s.group, "default", "shared", ", finalizers: ["+s.group+"/clean-up, backup.example.org/copy]"),
		webhookConfiguration("Validating", "left-behind", deadWebhook("a", s.name, s.group)),
		webhookConfiguration("Mutating", "mixed", deadWebhook("b", s.name, s.group), deadWebhook("unrelated", s.name, "other.example")))
	bystander := c.Stored(s.group, "widgets")["default/bystander"]
	c.Kubectl("delete", "namespace", s.name, "--wait=false").OK()
	c.Kubectl("delete", crd, "shared", "--wait=false").OK()
	wantFinding(t, c, "NoController", "storage/stuck", "Namespace stuck in Terminating: storage", "kubectl lifeguard rescue "+crd)
	wantFinding(t, c, "ServiceMissing", "Service storage/admission is missing", "kubectl delete validatingwebhookconfiguration/left-behind", "finalizers cannot be removed from "+crd)
	c.Kubectl("patch", crd, "stuck", "-n", s.name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).Fails("failed calling webhook")
	t.Log(c.Plugin("doctor").Fails("Found 3 problems").Output)

	dir := t.TempDir()
	t.Log(c.In(dir).WithInput("y\n").Plugin("rescue", crd).OK("backup.example.org/copy stays", "Cleared 2, changed 2 that stay, skipped 0, failed 0").Output)
	wantEqual(t, []string{"shared", "stuck", crd}, slices.Sorted(maps.Keys(backedUp(t, dir, "rescue"))))
	wantEqual(t, 2, len(backedUp(t, dir, "webhooks")))
	c.AwaitGone("namespace", s.name)
	wantEqual(t, bystander, c.Stored(s.group, "widgets")["default/bystander"])
	c.Kubectl("get", crd, "shared", "-o", "jsonpath={.metadata.finalizers}").OK(`["backup.example.org/copy"]`)
	c.Kubectl("get", "mutatingwebhookconfiguration/mixed", "-o", "jsonpath={.webhooks[*].name}").OK("unrelated").Omits("b.example.com")

	t.Log("An orphaned APIService")
	c.Apply(`apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example}
spec: {group: metrics.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: metrics, namespace: gone}}
`)
	wantFinding(t, c, "ServiceMissing", "APIService v1.metrics.example is unavailable", "kubectl delete apiservice/v1.metrics.example")

	t.Log("A stored version that the CRD no longer lists")
	old := gadgets(c)
	old.store(old.sample("oldest", "old"))
	c.Kubectl("patch", "crd", old.name, "--subresource=status", "--type=merge", "-p", `{"status":{"storedVersions":["v1beta1"]}}`).OK()
	old.edit(func(crd *apiextensionsv1.CustomResourceDefinition) { crd.Spec.Versions = crd.Spec.Versions[1:] })
	wantFinding(t, c, "UnlistedVersion", old.name, "no conversion can help", "v1alpha1")

	t.Log("A release stuck in uninstalling")
	release := chart(c, "default", "stuck", preDelete(configMap("INVALID")))
	release.Helm("install").OK()
	release.Helm("uninstall").Fails()
	wantFinding(t, c, "ReleaseStuck", "helm rollback stuck 1 -n default")

	t.Log("Objects that cannot be read without conversion")
	two := gadgets(c)
	two.store(two.sample("oldest", "old"), two.sample("current", "current"))
	two.orphan()
	two.awaitBroken("old")
	c.Plugin("rescue", two.name, "--yes").Exits(2, "This needs lifeguard's server")
}

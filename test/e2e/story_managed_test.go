//go:build slow

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// rejectWebhooks is a cluster policy that refuses a webhook configuration with a rule for which some CEL holds.
func rejectWebhooks(name, condition string) string {
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{operations: [CREATE, UPDATE], apiGroups: [admissionregistration.k8s.io], apiVersions: ["*"], resources: [validatingwebhookconfigurations]}]
  validations:
  - {expression: '!object.?webhooks.orValue([]).exists(w, w.?rules.orValue([]).exists(r, %s))', message: %[1]s}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, name, condition)
}

// awaitRejected waits until the API server refuses a webhook with a rule.
func awaitRejected(c *harness.Cluster, rule string) {
	c.Helper()
	configuration := emptyWebhookConfiguration("trial") + "webhooks: [{name: a.trial.example, admissionReviewVersions: [v1], sideEffects: None, " +
		"clientConfig: {service: {name: a, namespace: a}}, rules: [{operations: [DELETE], apiVersions: [v1], " + rule + "}]}]\n"
	harness.Eventually(c, "the cluster's policy", func() error {
		return harness.Unless(c.WithInput(configuration).Kubectl("create", "--dry-run=server", "-f", "-").Says("denied request"), "it lets a webhook pass")
	})
}

func TestStoryOnAManagedClusterARefusalIsWholeForAnyKind(t *testing.T) {
	c := alone(t)
	c.Apply(rejectWebhooks("no-wildcards", `"*" in r.apiGroups || "" in r.apiGroups && r.resources.exists(n, n in ["*", "nodes", "persistentvolumes"])`))
	awaitRejected(c, `apiGroups: ["*"], resources: ["*"]`)
	lifeguard := c.InstallLifeguard("")
	// Its plural cannot be guessed from its kind.
	create(c, strings.Replace(harness.SchemalessCRD("odd.example", "octopi", "Octopus"), "Namespaced", "Cluster", 1))
	octopus := func(name string) string {
		return "apiVersion: odd.example/v1\nkind: Octopus\nmetadata: {name: " + name + "}\n"
	}
	create(c, octopus("first"))

	for _, helm := range helms {
		s := newSituation(c.Using(helm), "kinds-"+string(helm))
		priority := "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: " + s.name + "}\nvalue: 1\n"
		release := s.install([]string{s.crd(), s.controller(), octopus(s.name), volume(s.name), priority, preDelete(octopus(s.name + "-hook"))}, s.widget("w", ""))
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()
		release.Helm("uninstall").Fails("would be erased").Omits("not fully in force")
		c.Kubectl("get", "octopi.odd.example", s.name+"-hook").Fails("NotFound")
		release.Helm("uninstall", "--no-hooks").Fails("would be erased").Omits("not fully in force")
		census.Intact()
		c.Kubectl("get", "validatingadmissionpolicy/crd-lifeguard", "-o", "jsonpath={..resourceRules[*]['apiGroups','resources']}").OK("persistentvolumes", "octopi").Omits("*")

		c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name).OK()
		release.Helm("uninstall", "--no-hooks").OK()
	}

	t.Log("The cluster rejects the rules for a new operator")
	c.Apply(rejectWebhooks("no-secrets", `"secrets" in r.resources`))
	awaitRejected(c, `apiGroups: [""], resources: [secrets]`)
	s := newSituation(c, "rejected")
	s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
	wantNotInForce(t, s, lifeguard.Replica, "denied request: no-secrets", "should be refused, but may go through")
	c.Kubectl("delete", "validatingadmissionpolicybinding/no-secrets").OK()
	awaitStatus(c, 0, "The guard is in force")

	t.Log("The platform edits the selectors")
	wantNoFight(t, s)
}

// wantNoFight adds to every namespace selector what AKS adds, and requires that it stays.
func wantNoFight(t *testing.T, s situation) {
	t.Helper()
	c := s.c
	c.Kubectl("get", "validatingwebhookconfiguration/crd-lifeguard", "-o", `jsonpath={.metadata.annotations.admissions\.enforcer/disabled}`).OK("true")
	exempt := metav1.LabelSelectorRequirement{Key: "control-plane", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"true"}}
	enforce := func(name string) (written bool) {
		written, err := kube.Edit(t.Context(), c.Clients.Registrations(), name, func(live *kube.Registration) error {
			for _, webhook := range live.Webhooks {
				if selector := webhook.NamespaceSelector; !strings.Contains(selector.String(), exempt.Key) {
					selector.MatchExpressions = slices.Insert(selector.MatchExpressions, 0, exempt)
				}
			}
			return nil
		})
		harness.Check(t, err)
		return written
	}
	wantEqual(t, []bool{true, true}, []bool{enforce(names.Product), enforce(names.Fence)})
	c.Kubectl("label", "namespace", s.name, "control-plane=true").OK()
	// The release's own namespace is exempt now, so only its CRD is guarded.
	awaitStatus(c, 0, "control-plane notin (true)").OK("release rejected/rejected crd").Omits("uninstall")
	guardedWidgets(c, "later")
	wantEqual(t, []bool{false, false}, []bool{enforce(names.Product), enforce(names.Fence)})
}

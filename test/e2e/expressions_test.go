package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// expressions returns all of lifeguard's CEL, with holds of every sort in its policy.
func expressions(t *testing.T, c *harness.Cluster) (all []string) {
	t.Helper()
	_, objectsHeld := guardedWidgets(c, "objects")
	stallUninstall(t, objectsHeld, "/deployments/operator")
	s, hookHeld := guardedWidgets(c, "hook", preDelete(clusterRole("far-hook")))
	hookHeld.Helm("uninstall").Fails("would be erased")
	tenant := newTenant(c)
	_, err := writeRecord(t, c, tenant, tenant, s.name, encodeRecord(t, "x", s.name, strings.Repeat("x", 40<<20)), "")
	wantRefusal(t, err, "expands to more than")
	orphan := filledGadgets(c)
	orphan.orphan()
	orphan.awaitRescued()

	admission := c.Clients.AdmissionregistrationV1()
	policy, err := admission.ValidatingAdmissionPolicies().Get(t.Context(), "crd-lifeguard", getLive)
	harness.Check(t, err)
	wantEqual(t, 4, len(policy.Spec.Validations))
	for _, validation := range policy.Spec.Validations {
		// Without the test for the user, which would spare a bystander the rest.
		_, condition, _ := strings.Cut(validation.Expression, " && ")
		all = append(all, validation.Expression, "("+condition)
	}
	all = append(all, policy.Spec.AuditAnnotations[0].ValueExpression)
	for _, name := range []string{"crd-lifeguard", "crd-lifeguard-fence"} {
		registration, err := admission.ValidatingWebhookConfigurations().Get(t.Context(), name, getLive)
		harness.Check(t, err)
		for _, webhook := range registration.Webhooks {
			for _, condition := range webhook.MatchConditions {
				all = append(all, condition.Expression)
			}
		}
	}
	return all
}

// evaluateFor has the API server evaluate expressions on every request of a user. It refuses each
// request: with "evaluated" if no expression failed.
func evaluateFor(t *testing.T, c *harness.Cluster, user string, expressions []string) {
	t.Helper()
	policy := &registrationv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: user}}
	policy.Spec.MatchConditions = []registrationv1.MatchCondition{{Name: "user", Expression: fmt.Sprintf("request.userInfo.username == %q", user)}}
	policy.Spec.MatchConstraints = &registrationv1.MatchResources{ResourceRules: []registrationv1.NamedRuleWithOperations{{
		RuleWithOperations: registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.OperationAll},
			Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}},
		},
	}}}
	for _, expression := range expressions {
		policy.Spec.Validations = append(policy.Spec.Validations, registrationv1.Validation{Expression: "[" + expression + "].size() == 1"})
	}
	policy.Spec.Validations = append(policy.Spec.Validations, registrationv1.Validation{Expression: "false", Message: "evaluated"})
	_, err := c.Clients.AdmissionregistrationV1().ValidatingAdmissionPolicies().Create(t.Context(), policy, metav1.CreateOptions{})
	harness.Check(t, err)
	c.Apply("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: " + user + "}, spec: {policyName: " + user + ", validationActions: [Deny]}}")
	harness.Eventually(t, "the policy", func() error {
		return harness.Unless(c.Kubectl("create", "configmap", "probe", "--dry-run=server", "--as="+user, "--as-group=system:masters").Code == 1, "it is not in force")
	})
}

func TestNoExpressionFailsOnABystandersRequest(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	s := newSituation(c, "bystander")
	create(c, s.crd(), s.widget("w", ""), workload("Deployment", s.name), emptyWebhookConfiguration("bystander"), secret(s.name, "s", ""),
		withMetadata(emptyWebhookConfiguration("collected"), "labels: {app: collected}"),
		"apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: bystander}\nspec: {containers: [{name: c, image: none}]}\n")
	evaluateFor(t, c, "bystander", expressions(t, c))
	evaluateFor(t, c, "careless", []string{`request.name == ""`})

	const configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
	const core, deployment = "/api/v1/namespaces/bystander", "/apis/apps/v1/namespaces/bystander/deployments/operator"
	widgets := "/apis/" + s.group + "/v1/namespaces/bystander/widgets"
	send := func(user, method, path, body string) error {
		request := c.Clients.RESTClient().Verb(method).RequestURI(path).Body([]byte(body)).
			SetHeader("Impersonate-User", user).SetHeader("Impersonate-Group", "system:masters").SetHeader("Content-Type", "application/json")
		if method == http.MethodPatch {
			request.SetHeader("Content-Type", "application/merge-patch+json")
		}
		return request.Do(t.Context()).Error()
	}
	for _, r := range []struct{ method, path, body string }{
		{http.MethodPost, core + "/configmaps", `{"metadata":{"name":"named"}}`},
		{http.MethodPost, core + "/configmaps", `{"metadata":{"generateName":"generated-","annotations":{"helm.sh/hook":"pre-delete"}}}`},
		{http.MethodPost, configurations, `{"metadata":{"generateName":"generated-"}}`},
		{http.MethodPost, widgets, `{"apiVersion":"` + s.group + `/v1","kind":"Widget","metadata":{"name":"new"}}`},
		{http.MethodPut, core + "/secrets/s", `{"metadata":{"name":"s"}}`},
		{http.MethodPatch, widgets + "/w", `{"spec":null}`},
		{http.MethodPatch, core, `{"metadata":{"labels":{"a":"b"}}}`},
		{http.MethodDelete, core + "/secrets/s", ""},
		{http.MethodDelete, core, ""},
		{http.MethodDelete, configurations + "/bystander", ""},
		// deletecollection
		{http.MethodDelete, core + "/secrets", ""},
		{http.MethodDelete, widgets, ""},
		{http.MethodDelete, configurations + "?labelSelector=app%3Dcollected", ""},
		// Subresources, whose objects are of other kinds, or have no metadata.
		{http.MethodPatch, widgets + "/w/status", `{"status":{}}`},
		{http.MethodPatch, deployment + "/scale", `{"spec":{"replicas":2}}`},
		{http.MethodPost, core + "/pods/p/eviction", `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"p"}}`},
		{http.MethodPost, core + "/pods/p/binding", `{"metadata":{"name":"p"},"target":{"name":"node"}}`},
		{http.MethodPost, core + "/serviceaccounts/default/token", `{}`},
		{http.MethodPost, core + "/pods/p/exec?command=none&stdout=true", ""},
	} {
		if err := send("bystander", r.method, r.path, r.body); err == nil || !strings.HasSuffix(err.Error(), "evaluated") {
			t.Errorf("%s %s: %v", r.method, r.path, err)
		}
	}
	wantRefusal(t, send("careless", http.MethodDelete, core+"/secrets", ""), "no such key: name")
	harness.Check(t, send("anyone", http.MethodDelete, configurations+"?labelSelector=app%3Dcollected", ""))
	c.Kubectl("get", "validatingwebhookconfiguration/collected").Fails("NotFound")
}

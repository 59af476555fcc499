package memcluster_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

const allDeletes = `[{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}]`

const policyAgainstAlice = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: policy}
spec:
  matchConstraints: {resourceRules: ` + allDeletes + `}
  variables: [{name: user, expression: request.userInfo.username}]
  validations: [{expression: 'variables.user != "alice"', messageExpression: '"not for " + variables.user'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: binding}
spec: {policyName: policy, validationActions: [Deny]}
`

func webhook(failurePolicy string) string {
	return `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks:
- name: hook.example
  clientConfig: {service: {namespace: default, name: hook}}
  rules: ` + allDeletes + `
  matchConditions: [{name: not-spared, expression: 'oldObject.metadata.name != "spared"'}]
  timeoutSeconds: 3
  failurePolicy: ` + failurePolicy
}

func TestPoliciesComeBeforeWebhooksAndNeitherGuardsItself(t *testing.T) {
	c := memcluster.New(t)
	c.Load(policyAgainstAlice, webhook("Fail"), configMap("kept", ""), configMap("spared", ""))
	alice, bob := connect(t, c.Config("alice")), connect(t, c.Config("bob"))
	ctx, now := t.Context(), metav1.DeleteOptions{}

	wantError(t, alice.CoreV1().ConfigMaps("default").Delete(ctx, "kept", now), "ValidatingAdmissionPolicy 'policy' with binding 'binding' denied request: not for alice")
	wantError(t, bob.CoreV1().ConfigMaps("default").Delete(ctx, "kept", now), `failed calling webhook "hook.example"`)
	harness.Check(t, bob.CoreV1().ConfigMaps("default").Delete(ctx, "spared", now))
	wantError(t, alice.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(ctx, "hook", now), "not for alice")
	harness.Check(t, bob.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(ctx, "hook", now))
	harness.Check(t, alice.AdmissionregistrationV1().ValidatingAdmissionPolicies().Delete(ctx, "policy", now))
}

func TestAWebhookThatFailsOpenIsGivenUpAtItsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := memcluster.New(t)
		c.Load(webhook("Ignore"), configMap("a", ""))
		c.Route("default", "hook", http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) { <-call.Context().Done() }))
		start := time.Now()
		harness.Check(t, connect(t, c.Config("alice")).CoreV1().ConfigMaps("default").Delete(t.Context(), "a", metav1.DeleteOptions{}))
		wantEqual(t, 3*time.Second, time.Since(start))
		wantError(t, c.Requests()[0].FailedCalls[0], "context deadline exceeded")
	})
}

func TestAServerEnforcesAPolicyFromItsNextRefresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := memcluster.New(t)
		lag := memcluster.Lag{Admission: 400 * time.Millisecond, PolicyRefresh: time.Second, PolicyPhase: 300 * time.Millisecond}
		client := connect(t, c.NewServer("late", lag).Config("alice")).CoreV1().ConfigMaps("default")
		c.Load(policyAgainstAlice, configMap("a", ""))
		start := time.Now()
		for client.Delete(t.Context(), "a", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) == nil && time.Since(start) < 5*time.Second {
			time.Sleep(100 * time.Millisecond)
		}
		wantEqual(t, 1300*time.Millisecond, time.Since(start))
	})
}

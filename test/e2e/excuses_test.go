package e2e

import (
	"fmt"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// vetoWebhook refuses every delete of the ClusterRoles with the label veto=NAME, because its Service is absent.
func vetoWebhook(name string) string {
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: veto.%[1]s.example
  admissionReviewVersions: [v1]
  sideEffects: None
  objectSelector: {matchLabels: {veto: %[1]s}}
  clientConfig: {service: {namespace: %[1]s, name: absent}}
  rules: [{apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [clusterroles], operations: [DELETE]}]
`, name)
}

func TestADeleteThatAnotherWebhookRefusedExcusesNoLaterOne(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("vetoed"))
	owner := "clusterrole/" + s.name + "-owner"
	create(c, withMetadata(clusterRole(s.name+"-owner"), "labels: {veto: "+s.name+"}"))
	create(c, withMetadata(namespace(s.name), childOf(c, s.name, owner)), s.crd(), s.controller())
	c.AwaitEstablished("widgets." + s.group)
	c.AwaitRegistered(owner)
	c.Plugin("check", owner).OK()
	create(c, vetoWebhook(s.name))
	harness.Eventually(t, "the veto", func() error {
		deletion := c.Kubectl("delete", owner, "--dry-run=server")
		return harness.Unless(deletion.Says("veto."+s.group), "%s", deletion.Output)
	})
	c.Kubectl("delete", owner).Fails("veto." + s.group)
	c.Kubectl("delete", "validatingwebhookconfiguration", s.name).OK()

	create(c, s.widget("precious", ""))
	c.Plugin("check", "namespace/"+s.name).Fails(s.name + "/precious")
	c.Kubectl("delete", "namespace", s.name, "--wait=false").Fails(s.name + "/precious")
	c.Kubectl("get", "widgets."+s.group, "precious", "-n", s.name).OK()
}

func TestAWithdrawnOverrideExcusesNoLaterDelete(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("withdrawn"))
		crd := "widgets." + s.group
		release := s.install([]string{s.crd(), s.controller()}, s.widget("precious", ""))
		c.AwaitGuarded(s.name, s.name)

		// The override lets an upgrade drop everything, and its hook then fails before Helm has deleted anything.
		c.Kubectl("annotate", "deployment/operator", "-n", s.name, "crd-lifeguard.io/allow-delete=erase-unsaved").OK()
		failingHook := annotated(withMetadata(configMap("fails"), "namespace: no-such-namespace"), "helm.sh/hook: pre-upgrade")
		upgradeTo(release, failingHook).Fails("no-such-namespace")
		c.Kubectl("annotate", "deployment/operator", "-n", s.name, "crd-lifeguard.io/allow-delete-").OK()

		c.Kubectl("delete", "crd", crd, "--dry-run=server").Fails(s.name + "/precious")
		release.Helm("upgrade").OK()
		c.Plugin("check", "crd/"+crd).Fails(s.name + "/precious")
		c.Kubectl("delete", "crd", crd, "--wait=false", "--as=system:serviceaccount:default:unrelated", "--as-group=system:masters").Fails(s.name + "/precious")
		c.Kubectl("get", crd, "precious", "-n", s.name).OK()
	})
}

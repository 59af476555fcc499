package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestUninstallIsRefusedWholeUntilThePolicyIsDeleted(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		p := guardedPolicyController(c, "--set", "hook=true")
		census := p.Census()
		if len(census.UIDs) != 20 {
			t.Fatalf("the fixture has %d objects, want 20", len(census.UIDs))
		}
		for _, flags := range [][]string{nil, {"--no-hooks"}} {
			refusal := p.Helm("uninstall", flags...).Fails()
			wantOnce(t, refusal,
				"1 ClusterImagePolicy object would be erased, unreadable and undeletable: signed",
				"kubectl lifeguard drain "+p.Name+" -n "+p.Namespace,
				"kubectl annotate --overwrite secret/sh.helm.release.v1."+p.Name+".v1 crd-lifeguard.io/allow-delete=erase -n "+p.Namespace)
			census.Intact()
			c.Kubectl("get", "configmap/hook-ran", "-n", p.Namespace).Fails("NotFound")
		}
		c.AwaitEvent("sh.helm.release.v1."+p.Name+".v1", "Refused", `User "admin"`)
		c.Helm("list", "-n", p.Namespace).OK(p.Name, "deployed")
		p.Helm("upgrade", "--set", "hook=true").OK()
		p.Helm("rollback", "1").OK()

		p.Helm("uninstall").Fails("signed")
		c.Kubectl("delete", p.CRD, "signed").OK()
		p.Helm("uninstall").OK().Omits("Warning")
		census.AwaitGone()
		c.Kubectl("get", "configmap/hook-ran", "-n", p.Namespace).OK()
	})
}

func TestARefusalDoesNotGetInTheWayOfOtherWork(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		p := guardedPolicyController(c)
		policy := c.Stored(p.Group, "clusterimagepolicies")["signed"]
		gone := func(object string) {
			t.Helper()
			c.Kubectl("get", object, "-n", p.Namespace).Fails("NotFound")
		}

		p.Helm("uninstall").Fails("signed")
		p.Helm("upgrade", "--set", "dropConfigMap=true,dropWebhookConfiguration=true,deploymentName=renamed").OK()
		gone("configmap/logging")
		gone("deployment/webhook")
		gone("mutatingwebhookconfiguration/defaulting.clusterimagepolicy." + p.Name + ".example")

		p.Helm("uninstall").Fails("signed")
		p.Helm("rollback", "1").OK()
		gone("deployment/renamed")

		p.Helm("uninstall").Fails("signed")
		p.Helm("upgrade", "--history-max=2", "--set", "restartedAt=now").OK()
		gone("secret/sh.helm.release.v1." + p.Name + ".v1")
		// Without a kubelet no pod gets ready, so the old ReplicaSet goes only once it is scaled down.
		c.Kubectl("delete", "pods", "--all", "-n", p.Namespace).OK()
		c.Kubectl("scale", "deployment/webhook", "--replicas=0", "-n", p.Namespace).OK()
		harness.Eventually(t, "the old ReplicaSet to be cleaned up", func() error {
			sets, err := c.Clients.AppsV1().ReplicaSets(p.Namespace).List(t.Context(), listAll)
			return harness.Unless(err == nil && len(sets.Items) == 1, "%v, %d ReplicaSets", err, len(sets.Items))
		})
		byHand := []string{"delete", "-n", p.Namespace, "secret/webhook-certs", "validatingwebhookconfiguration/" + p.Group}
		c.Kubectl(byHand...).Fails("refused your uninstall of release", "add --now to kubectl delete").Omits("deleted")
		c.Kubectl(append(byHand, "--now")...).OK()

		namesake := chart(c, unique("namesake"), p.Name, configMap("settings"))
		namesake.Helm("install").OK()
		namesake.Helm("uninstall").OK().Omits("Warning")
		wantEqual(t, policy, c.Stored(p.Group, "clusterimagepolicies")["signed"])
	})
}

func TestNoCommandInALongRefusalIsCut(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c.Using(harness.Helm3), unique("long"))
	manifests := []string{}
	dependents := []string{namespace(s.name + "-a"), namespace(s.name + "-b")}
	for _, kind := range []string{"A", "B", "C", "D", "E"} {
		manifests = append(manifests, harness.SchemalessCRD(s.group, strings.ToLower(kind)+"widgets", kind+"Widget"))
		for i := range 6 {
			object := widget(s.group, s.name+"-"+"ab"[i/3:i/3+1], fmt.Sprintf("w%d-%s", i, strings.Repeat("x", 90)), "")
			dependents = append(dependents, strings.Replace(object, "Widget", kind+"Widget", 1))
		}
	}
	release := s.install(manifests, dependents...)
	c.AwaitGuarded(s.name, s.name)
	refusal := release.Helm("uninstall").Fails("would be erased")
	c.Kubectl(append(printed(t, refusal, "kubectl annotate"), "--dry-run=server")...).OK()
	c.Kubectl(append(printed(t, refusal, "kubectl lifeguard drain"), "--dry-run")...).OK("Delete 6 EWidget objects")
}

//go:build node

package node

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func TestUpgradesAndRotationUnderLoad(t *testing.T) {
	n := newNode(t)
	guarded := n.newOperator("guarded")
	census := guarded.Census()
	n.deployPackaged()
	// With no pause: the install has promised that the guard is in force.
	guarded.Helm("uninstall").Fails("would be erased")
	census.Intact()
	orphans := []*standin.PolicyController{n.newOrphan("first"), n.newOrphan("second")}

	for _, helm := range []harness.Helm{harness.Helm4, harness.Helm3, harness.Helm4} {
		n.steadily(guarded, orphans, "a rolling upgrade with "+string(helm), func() {
			old := n.serverPods()
			n.Using(helm).Helm("upgrade", "crd-lifeguard", n.chart(), "-n", "crd-lifeguard", "--reuse-values", "--wait", "--set", "podAnnotations.by="+string(helm)).OK()
			n.AwaitGone(append(old, "-n", "crd-lifeguard")...)
		})
	}
	n.steadily(guarded, orphans, "the loss of the leader", func() {
		leader := func() string {
			return n.Kubectl("get", "lease/crd-lifeguard", "-n", "crd-lifeguard", "-o", "jsonpath={.spec.holderIdentity}").OK().Stdout
		}
		old := leader()
		n.Kubectl("delete", "pod/"+old, "-n", "crd-lifeguard").OK()
		harness.Eventually(t, "a new leader", func() error {
			now := leader()
			return harness.Unless(now != "" && now != old, "it is %q", now)
		})
	})
	n.steadily(guarded, orphans, "a CA rotation", func() {
		old := n.certificates()["ca.crt"]
		n.Kubectl("annotate", "secret/crd-lifeguard-tls", "-n", "crd-lifeguard", "crd-lifeguard.io/rotate=true").OK()
		n.awaitRotated(old, orphans)
	})
	n.steadily(guarded, orphans, "the loss of the certificate", func() {
		old := n.certificates()["ca.crt"]
		n.Kubectl("delete", "secret/crd-lifeguard-tls", "-n", "crd-lifeguard").OK()
		n.Kubectl("wait", "--for=create", "secret/crd-lifeguard-tls", "-n", "crd-lifeguard").OK()
		n.awaitRotated(old, orphans)
	})
}

func (n *node) wantHandedBack(orphan *standin.PolicyController) {
	n.t.Helper()
	n.AwaitAdopted(orphan.CRD, false)
	n.Kubectl("get", "crd", orphan.CRD, "-o", "yaml", "--show-managed-fields").OK().Omits("crd-lifeguard")
	n.AwaitGone("validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings", "-l", "app.kubernetes.io/name=crd-lifeguard")
}

func TestLifeguardLeavesCleanly(t *testing.T) {
	n := newNode(t)
	n.deployPackaged()
	guarded := n.newOperator("guarded")
	orphan := n.newOrphan("orphan")
	doomed := n.newOperator("doomed")
	n.AwaitGuarded(doomed.Namespace, doomed.Name)
	n.Kubectl("delete", "-n", doomed.Namespace, "deployment/webhook", "service/webhook").OK()
	n.Kubectl("patch", "clusterimagepolicies.v1alpha1."+doomed.Group, "signed", "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`).OK()
	n.Kubectl("annotate", "crd/"+doomed.CRD, "crd-lifeguard.io/allow-delete=erase").OK()
	n.Kubectl("delete", "crd/"+doomed.CRD, "--wait=false").OK()
	n.AwaitAdopted(doomed.CRD, true)

	t.Log("Uninstalled")
	n.Helm("uninstall", "crd-lifeguard", "-n", "crd-lifeguard").OK()
	n.wantHandedBack(orphan)
	n.AwaitGone("clusterroles,clusterrolebindings,flowschemas,prioritylevelconfigurations", "-l", "app.kubernetes.io/name=crd-lifeguard")
	harness.Eventually(t, "only snapshots to be left", func() error {
		left := n.Kubectl("get", "all,secrets,configmaps,leases,serviceaccounts,roles,rolebindings,poddisruptionbudgets", "-n", "crd-lifeguard", "-o", "name").OK().Stdout
		others := strings.Count(left, "\n") - strings.Count(left, "secret/snapshot-")
		// Kubernetes gives every namespace a ConfigMap and a ServiceAccount.
		return harness.Unless(others == 2 && strings.Contains(left, "secret/snapshot-"), "%s", left)
	})

	t.Log("Its Namespace deleted")
	n.deployPackaged()
	n.AwaitAdopted(orphan.CRD, true)
	n.Kubectl("delete", "namespace/crd-lifeguard").OK()
	n.wantHandedBack(orphan)
	n.Kubectl("delete", "--dry-run=server", "-n", guarded.Namespace, "secret/webhook-certs", "crd/"+guarded.CRD, "namespace/"+guarded.Namespace).OK()

	t.Log("Installed again, from a clone")
	clone := filepath.Join(n.dist, "clone")
	n.deploy(clone)
	census := guarded.Census()
	guarded.Helm("uninstall").Fails("would be erased")
	census.Intact()
	harness.Run(t, exec.Command("make", "-C", clone, "build")).OK()
	harness.Run(t, n.Command(filepath.Join(clone, "bin", "kubectl-lifeguard"), "check", guarded.Name, "-n", guarded.Namespace)).Fails("would be erased")
}

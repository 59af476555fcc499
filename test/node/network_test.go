//go:build node

package node

import (
	"os/exec"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// firewall keeps the API server from the pods' port 8443 until the test ends. The rule exists only in the
// node's network namespace.
func (n *node) firewall() {
	n.t.Helper()
	rule := []string{"OUTPUT", "-m", "addrtype", "!", "--dst-type", "LOCAL", "-p", "tcp", "--dport", "8443", "-j", "REJECT"}
	harness.Run(n.t, exec.Command("iptables", append([]string{"-I"}, rule...)...)).OK()
	n.t.Cleanup(func() { harness.Run(n.t, exec.Command("iptables", append([]string{"-D"}, rule...)...)).OK() })
}

func TestAnAPIServerThatCannotReachThePods(t *testing.T) {
	n := newNode(t)
	guarded := n.newOperator("guarded")
	census := guarded.Census()
	n.firewall()
	with := func(values string) string { return "VALUES=" + n.Write("network.yaml", values) }

	n.makeDeploy(harness.Root(), "CHART="+n.chart(), "TIMEOUT=20s").Exits(2, "the API server cannot reach lifeguard's pods")
	n.Kubectl("lifeguard", "status").Fails("The guard is not in force")
	n.Kubectl("delete", "--dry-run=server", "crd/"+guarded.CRD, "namespace/"+guarded.Namespace).OK()

	t.Log("Another port")
	n.deploy(harness.Root(), "CHART="+n.chart(), with("ports: {webhook: 9443}"))
	guarded.Helm("uninstall").Fails("would be erased")

	t.Log("The node's own network")
	n.Helm("uninstall", "crd-lifeguard", "-n", "crd-lifeguard", "--wait").OK()
	n.AwaitGone("pods", "-n", "crd-lifeguard")
	n.Kubectl("label", "namespace/crd-lifeguard", "--overwrite", "pod-security.kubernetes.io/enforce=privileged").OK()
	n.makeDeploy(harness.Root(), "CHART="+n.chart(), with("{hostNetwork: true, replicaCount: 1}")).OK()
	n.Kubectl("get", "pods", "-n", "crd-lifeguard", "-l", serverPods, "-o", "jsonpath={..hostNetwork}").OK("true")
	n.Kubectl("lifeguard", "status").OK("crd-lifeguard "+version, "The guard is in force")
	guarded.Helm("uninstall").Fails("would be erased")
	census.Intact()
}

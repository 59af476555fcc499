//go:build node

package node

import (
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// issue does cert-manager's part: it fills the Secret that the Certificate names, under a new CA.
func (n *node) issue() {
	n.t.Helper()
	var request []string
	harness.Eventually(n.t, "the Certificate", func() error {
		got := n.Kubectl("get", "certificate/crd-lifeguard", "-n", "crd-lifeguard", "-o", "jsonpath={.spec.secretName} {.spec.dnsNames[0]} {.spec.issuerRef.name}")
		request = strings.Fields(got.Stdout)
		return got.Err()
	})
	n.Kubectl("get", "issuer/"+request[2], "-n", "crd-lifeguard", "-o", "yaml").OK("selfSigned")
	chain, key, err := cert.GenerateSelfSignedCertKey(request[1], nil, nil)
	harness.Check(n.t, err)
	ca := chain[strings.LastIndex(string(chain), "-----BEGIN"):]
	encode := base64.StdEncoding.EncodeToString
	n.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: crd-lifeguard}, data: {tls.crt: %q, tls.key: %q, ca.crt: %q}}",
		request[0], encode(chain), encode(key), encode(ca)))
}

func TestCertManagerIssuesAndRenews(t *testing.T) {
	n := newNode(t)
	module := harness.Run(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager")).OK().Stdout
	for _, plural := range []string{"certificates", "issuers"} {
		n.Kubectl("create", "-f", filepath.Join(strings.TrimSpace(module), "deploy", "crds", "cert-manager.io_"+plural+".yaml")).OK()
	}
	n.Helm("install", "crd-lifeguard", n.chart(), "-n", "crd-lifeguard", "--create-namespace",
		"--set", "image.repository=localhost/crd-lifeguard,image.pullPolicy=Never,orphanGrace=3s,certManager.enabled=true").OK()
	n.issue()
	n.Kubectl("rollout", "status", "deployment/crd-lifeguard", "-n", "crd-lifeguard", "--timeout=2m").OK()
	guarded := n.newOperator("guarded")
	orphans := []*standin.PolicyController{n.newOrphan("orphan")}

	n.Kubectl("delete", "-n", "crd-lifeguard", "certificate/crd-lifeguard", "issuer/crd-lifeguard").OK()
	harness.Eventually(t, "both to come back", func() error {
		return n.Kubectl("get", "-n", "crd-lifeguard", "certificate/crd-lifeguard", "issuer/crd-lifeguard").Err()
	})

	pods := n.serverPods()
	n.steadily(guarded, orphans, "a renewal", func() {
		old := n.certificates()["ca.crt"]
		n.issue()
		n.awaitRotated(old, orphans)
	})
	n.Kubectl("get", "pods", "-n", "crd-lifeguard", "-l", serverPods, "-o", "jsonpath={..restartCount}").OK("0 0")
	if !slices.Equal(pods, n.serverPods()) {
		t.Error("the renewal replaced the pods")
	}
	n.Helm("uninstall", "crd-lifeguard", "-n", "crd-lifeguard").OK()
	n.AwaitGone("certificates,issuers,secrets", "-n", "crd-lifeguard", "--selector=!crd-lifeguard.io/snapshot")
}

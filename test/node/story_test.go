//go:build node

package node

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

const policyGroup = "policy.sigstore.dev"

// realPolicyController is the real program, under the fixture chart or the one that
// POLICY_CONTROLLER_CHART names.
type realPolicyController struct{ *standin.PolicyController }

func (p realPolicyController) install(args ...string) {
	p.Cluster.Helper()
	// After a kill, a new controller would wait for the old one's Leases to expire.
	p.Cluster.AwaitGone("pods", "-n", p.Namespace)
	p.Cluster.Kubectl("delete", "leases", "--all", "-n", p.Namespace).OK()
	p.Helm("install", append(args, "--wait")...).OK()
	harness.Eventually(p.Cluster, "policy-controller to take up its CRD", func() error {
		path := p.Cluster.CRD(p.CRD).Webhook.Service.Path
		return harness.Unless(path != nil && *path == standin.Path, "it has no path")
	})
}

// awaitEnforcing gives the image by digest, so that the controller asks no registry.
func (p realPolicyController) awaitEnforcing() {
	p.Cluster.Helper()
	harness.Eventually(p.Cluster, "the policy to be enforced", func() error {
		run := p.Cluster.Kubectl("run", "unsigned", "-n", "checked", "--dry-run=server", "--image=registry.example/text-from-the-policy/app@sha256:"+strings.Repeat("0", 64))
		return harness.Unless(run.Code == 1 && run.Says("disallowed by static policy"), "%s", run.Output)
	})
}

func TestTheStoryWithTheRealPolicyController(t *testing.T) {
	n := newNode(t)
	n.deployPublished()
	n.Kubectl("lifeguard", "--version").OK(version)
	n.Kubectl("exec", "-n", "crd-lifeguard", "deployment/crd-lifeguard", "--", "crd-lifeguard", "-version").OK(version)
	n.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: checked, labels: {" + policyGroup + "/include: 'true'}}}")
	p := realPolicyController{standin.NewPolicyController(n.Cluster, "cosign-system", "policy-controller", policyGroup)}
	p.Chart = cmp.Or(os.Getenv("POLICY_CONTROLLER_CHART"), p.Chart)
	p.Values = nil

	t.Log("Refused, and still enforcing")
	p.install()
	p.AddPolicy("signed")
	p.awaitEnforcing()
	census := p.Census()
	for _, helm := range []harness.Helm{harness.Helm3, harness.Helm4} {
		n.Using(helm).Helm("uninstall", p.Name, "-n", p.Namespace).Fails("would be erased, unreadable and undeletable: signed")
		census.Intact()
		p.awaitEnforcing()
	}

	t.Log("Drained, uninstalled, reinstalled and restored")
	n.Kubectl("lifeguard", "drain", p.Name, "-n", p.Namespace, "--yes").OK("Deleted 1")
	p.Helm("uninstall").OK()
	census.AwaitGone()
	p.install("--set", "keepCRDs=true")
	backups, err := filepath.Glob(filepath.Join(n.Dir, "lifeguard-drain-*"))
	harness.Check(t, err)
	harness.Eventually(t, "the restore", func() error { return n.Kubectl("lifeguard", "restore", "-f", backups[0], "--yes").Err() })
	p.AddPolicy("deleted")
	p.awaitEnforcing()
	n.Kubectl("wait", p.CRD+"/signed", "--for=condition=Ready").OK()
	theirs, err := p.Get("v1beta1", "signed")
	harness.Check(t, err)

	t.Log("Forced out, and rescued")
	p.Override("true")
	p.Helm("uninstall").OK()
	n.AwaitAdopted(p.CRD, true)
	n.AwaitGone("pods", "-n", p.Namespace)
	harness.Eventually(t, "lifeguard to answer as policy-controller did", func() error {
		ours, err := p.Get("v1beta1", "signed")
		return cmp.Or(err, harness.Unless(gocmp.Equal(theirs, ours), "%s", gocmp.Diff(theirs, ours)))
	})
	n.Kubectl("delete", p.CRD, "deleted").OK()

	t.Log("Reinstalled, with its own conversion")
	p.install()
	n.AwaitAdopted(p.CRD, false)
	n.Kubectl("get", "crd", p.CRD, "-o", "yaml", "--show-managed-fields").OK().Omits("crd-lifeguard")
	p.AddPolicy("across-versions")
	p.awaitEnforcing()

	t.Log("The script that the kind workflow runs")
	n.Kubectl("delete", p.CRD, "--all").OK()
	t.Log(harness.Run(t, n.WithEnv("CONTEXT="+n.context).Command(harness.Path("test", "story.sh"))).OK("Healthy").Output)
}

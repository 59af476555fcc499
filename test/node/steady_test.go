//go:build node

package node

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// newOperator installs the fixture chart with one policy, and a pod that only exists.
func (n *node) newOperator(name string) *standin.PolicyController {
	n.t.Helper()
	p := standin.NewPolicyController(n.Cluster, name, name, "policy."+name+".example")
	p.Values = []string{"group=" + p.Group, "image=localhost/pause:local"}
	p.Helm("install").OK()
	n.AwaitEstablished(p.CRD)
	n.Apply(strings.Replace(standin.Policy(p.Group, "signed"), "v1beta1", "v1alpha1", 1))
	n.t.Cleanup(func() {
		n.Kubectl("patch", "clusterimagepolicies.v1alpha1."+p.Group, "signed", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		p.Override("erase")
		p.Helm("uninstall").OK()
		n.AwaitGone("crd", p.CRD)
	})
	return p
}

// newOrphan returns an adopted CRD with one object.
func (n *node) newOrphan(name string) *standin.PolicyController {
	n.t.Helper()
	p := n.newOperator(name)
	n.Kubectl("delete", "-n", p.Namespace, "deployment/webhook", "service/webhook", "clusterrolebinding/"+p.Group).OK()
	n.AwaitAdopted(p.CRD, true)
	harness.Eventually(n.t, "a conversion", func() error {
		_, err := p.Get("v1beta1", "signed")
		return err
	})
	return p
}

// steadily reads the orphans and tries to uninstall the guarded release for as long as disturb runs.
// No read may fail, and no uninstall may remove anything.
func (n *node) steadily(guarded *standin.PolicyController, orphans []*standin.PolicyController, what string, disturb func()) {
	n.t.Helper()
	census := guarded.Census()
	ctx, stop := context.WithTimeout(n.t.Context(), 5*time.Minute)
	var reads, refusals atomic.Int32
	var running sync.WaitGroup
	for _, orphan := range orphans {
		running.Go(func() {
			wait.UntilWithContext(ctx, func(context.Context) {
				if _, err := orphan.Get("v1beta1", "signed"); err != nil {
					n.t.Errorf("%s: a read failed: %v", what, err)
				}
				reads.Add(1)
			}, 25*time.Millisecond)
		})
	}
	running.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			if uninstall := guarded.Helm("uninstall"); uninstall.Code == 0 || !uninstall.Says("would be erased") {
				n.t.Errorf("%s: an uninstall was not refused with its reason:\n%s", what, uninstall.Output)
			}
			refusals.Add(1)
		}, 500*time.Millisecond)
	})
	func() {
		defer running.Wait()
		defer stop()
		disturb()
	}()
	census.Intact()
	n.t.Logf("%s: %d reads, %d refused uninstalls", what, reads.Load(), refusals.Load())
}

func (n *node) serverPods() (names []string) {
	n.t.Helper()
	return strings.Fields(n.Kubectl("get", "pods", "-n", "crd-lifeguard", "-l", serverPods, "-o", "name").OK().Stdout)
}

func (n *node) certificates() map[string][]byte {
	n.t.Helper()
	secret, err := n.Clients.CoreV1().Secrets("crd-lifeguard").Get(n.t.Context(), "crd-lifeguard-tls", metav1.GetOptions{})
	harness.Check(n.t, err)
	return secret.Data
}

// awaitRotated waits until a CA is no longer served, nor trusted by the orphans.
func (n *node) awaitRotated(old []byte, orphans []*standin.PolicyController) {
	n.t.Helper()
	harness.Eventually(n.t, "the rotation", func() error {
		current := string(n.certificates()["ca.crt"])
		for _, orphan := range orphans {
			if string(n.CRD(orphan.CRD).Adoption.CABundle) != current {
				return harness.Unless(false, "%s trusts another CA", orphan.CRD)
			}
		}
		return harness.Unless(current != string(old), "the old CA is served")
	})
}

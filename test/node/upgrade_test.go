//go:build node

package node

import (
	"os/exec"
	"path/filepath"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const (
	gadgets      = "gadgets.fixtures.example"
	gadgetsAsV1  = "gadgets.v1.fixtures.example"
	gadgetsAsOwn = "gadgets.v1beta1.fixtures.example"
)

// Each part stores something with the released server, and returns what uses it after the upgrade.
func TestWhatTheReleaseStoredOpensAfterAnUpgrade(t *testing.T) {
	n := newNode(t)
	n.deploy(filepath.Join(n.dist, "released"), "IMAGE="+releasedImage)
	n.wantServerVersion("0.1.0")
	certificates := n.certificates()
	useAdoption := n.storeAdoptionAndView()
	useSnapshot := n.storeSnapshot()
	useBackup := n.storeBackup()
	useHold := n.storeHold()

	old := n.serverPods()
	n.deployPackaged()
	n.AwaitGone(append(old, "-n", "crd-lifeguard")...)
	n.wantServerVersion(version)

	useHold()
	useAdoption()
	useSnapshot()
	useBackup()
	if !gocmp.Equal(certificates, n.certificates()) {
		t.Error("the certificate was replaced")
	}
}

func (n *node) wantServerVersion(want string) {
	n.t.Helper()
	n.Kubectl("exec", "-n", "crd-lifeguard", "deployment/crd-lifeguard", "--", "crd-lifeguard", "-version").OK(want)
}

func (n *node) read(args ...string) string {
	n.t.Helper()
	return n.Kubectl(append([]string{"get"}, args...)...).OK().Stdout
}

// storeAdoptionAndView orphans a CRD whose versions differ, and keeps a view of one object in a file.
func (n *node) storeAdoptionAndView() (use func()) {
	n.t.Helper()
	n.Kubectl("apply", "-f", harness.Path("test", "fixtures", "crds", gadgets+".yaml")).OK()
	n.t.Cleanup(func() {
		n.Kubectl("delete", gadgetsAsOwn, "--all").OK()
		n.Kubectl("delete", "crd", gadgets).OK()
	})
	n.AwaitEstablished(gadgets)
	n.Apply("{apiVersion: fixtures.example/v1beta1, kind: Gadget, metadata: {name: kept}, spec: {size: 3, serial: 9223372036854775807, contact: {owner: team}}}")
	n.Apply("{apiVersion: fixtures.example/v1beta1, kind: Gadget, metadata: {name: stays}}")
	spec := n.read(gadgetsAsOwn, "kept", "-o", "jsonpath={.spec}")
	n.Kubectl("patch", "crd", gadgets, "--type=merge", "-p", `{"spec":{"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],`+
		`"clientConfig":{"service":{"namespace":"default","name":"gadget-operator","path":"/theirs","port":9443}}}}}}`).OK()
	stanza := n.CRD(gadgets).Webhook
	n.AwaitAdopted(gadgets, true)
	adoptionID := n.CRD(gadgets).AdoptionID()
	var view string
	harness.Eventually(n.t, "a view", func() error {
		got := n.Kubectl("get", gadgetsAsV1, "kept", "-o", "json")
		view = got.Stdout
		return harness.Unless(got.Code == 0 && got.Says("crd-lifeguard.io/original"), "%s", got.Output)
	})

	return func() {
		harness.Check(n.t, harness.Unless(n.CRD(gadgets).AdoptionID() == adoptionID, "the CRD was adopted anew"))
		// The server converts the old view back, and so does the plugin.
		n.WithInput(view).Kubectl("replace", "-f", "-").OK()
		n.wantSpec(spec)
		n.Kubectl("delete", gadgetsAsOwn, "kept").OK()
		n.Kubectl("lifeguard", "restore", "-f", n.Write("view.json", view), "--yes").OK("failed 0")
		n.wantSpec(spec)

		n.Kubectl("create", "service", "clusterip", "gadget-operator", "--tcp=9443").OK()
		n.AwaitAdopted(gadgets, false)
		diff := gocmp.Diff(stanza, n.CRD(gadgets).Webhook)
		harness.Check(n.t, harness.Unless(diff == "", "the stanza that was handed back differs:\n%s", diff))
	}
}

func (n *node) wantSpec(want string) {
	n.t.Helper()
	got := n.read(gadgetsAsOwn, "kept", "-o", "jsonpath={.spec}")
	harness.Check(n.t, harness.Unless(got == want, "the spec is %s, want %s", got, want))
}

// storeSnapshot deletes the CRD of an operator that is gone, so that the server saves its policy.
func (n *node) storeSnapshot() (use func()) {
	n.t.Helper()
	p := n.newOperator("erased")
	policy := "clusterimagepolicies.v1alpha1." + p.Group + "/signed"
	spec := n.read(policy, "-o", "jsonpath={.spec}")
	n.AwaitGuarded(p.Namespace, p.Name)
	n.Kubectl("delete", "-n", p.Namespace, "deployment/webhook", "service/webhook").OK()
	n.Kubectl("patch", policy, "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/wait"]}}`).OK()
	n.Kubectl("annotate", "crd/"+p.CRD, "crd-lifeguard.io/allow-delete=erase").OK()
	n.Kubectl("delete", "crd/"+p.CRD, "--wait=false").OK()
	n.AwaitAdopted(p.CRD, true)
	n.Kubectl("patch", policy, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
	n.AwaitGone("crd", p.CRD)
	snapshot := n.read("secrets", "-n", "crd-lifeguard", "-o", `jsonpath={.items[?(@.metadata.annotations.crd-lifeguard\.io/crd=="`+p.CRD+`")].metadata.name}`)

	return func() {
		p.Helm("upgrade").OK()
		n.AwaitEstablished(p.CRD)
		n.Kubectl("lifeguard", "restore").OK(snapshot)
		n.Kubectl("lifeguard", "restore", snapshot, "--yes").OK("failed 0")
		got := n.read(policy, "-o", "jsonpath={.spec}")
		harness.Check(n.t, harness.Unless(got == spec, "the restored spec is %s, want %s", got, spec))
	}
}

// storeBackup drains a release with the released plugin.
func (n *node) storeBackup() (use func()) {
	n.t.Helper()
	p := n.newOperator("drained")
	policy := "clusterimagepolicies.v1alpha1." + p.Group + "/signed"
	spec := n.read(policy, "-o", "jsonpath={.spec}")
	released := filepath.Join(n.dist, "released")
	harness.Run(n.t, exec.Command("make", "-C", released, "build")).OK()
	dir := n.t.TempDir()
	harness.Run(n.t, n.In(dir).Command(filepath.Join(released, "bin", "kubectl-lifeguard"), "drain", p.Name, "-n", p.Namespace, "--yes")).OK("Deleted 1")

	return func() {
		n.In(dir).Kubectl("lifeguard", "restore", "-f", "lifeguard-drain-*.yaml", "--yes").OK("Created 1")
		got := n.read(policy, "-o", "jsonpath={.spec}")
		harness.Check(n.t, harness.Unless(got == spec, "the restored spec is %s, want %s", got, spec))
	}
}

// storeHold makes Helm's first write as another user, which the released server refuses with a hold. The new
// server does not read that hold, and it must not get in the way of the next one.
func (n *node) storeHold() (use func()) {
	n.t.Helper()
	p := n.newOperator("held")
	n.AwaitGuarded(p.Namespace, p.Name)
	census := p.Census()
	asHelm := func(args ...string) harness.Result {
		return n.Kubectl(append(args, "-n", p.Namespace, "--as=slow-helm", "--as-group=system:masters")...)
	}
	attempt := []string{"label", "--overwrite", "secret/sh.helm.release.v1." + p.Name + ".v1", "status=uninstalling"}
	asHelm(attempt...).Fails("refused to uninstall")

	return func() {
		asHelm(attempt...).Fails("refused to uninstall").Omits("not fully in force")
		asHelm("delete", "deployment/webhook").Fails("refused your uninstall")
		asHelm("delete", "validatingwebhookconfiguration/"+p.Group).Fails("refused your uninstall")
		n.Kubectl("delete", "deployment/webhook", "-n", p.Namespace, "--dry-run=server").OK()
		census.Intact()
	}
}

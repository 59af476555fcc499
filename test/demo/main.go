// Command demo tells lifeguard's story on a throwaway cluster, with the real commands and their real
// output. It fails if any step goes otherwise.
package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func main() {
	session := harness.NewSession()
	harness.FindTools(session)
	harness.Program(session, "crd-lifeguard")
	session.Logf("Starting etcd, kube-apiserver and kube-controller-manager on loopback")
	c := harness.Start(session)
	p := standin.NewPolicyController(c, "cosign-system", "policy-controller", "policy.sigstore.dev")

	theBug(c, p)
	theCure(c, p)
	theRefusal(c, p)
	theUndo(c, p)
	theCleanUninstall(c, p)
	fmt.Println("\nThat is all. The cluster is being removed.")
	session.Exit(0)
}

func theBug(c *harness.Cluster, p *standin.PolicyController) {
	heading("1. Without lifeguard")
	install(p)
	show(p.Helm("uninstall")).OK()
	p.Stop()
	note("That looked fine, but the policy can now be neither read nor deleted.")
	show(c.Kubectl("delete", "clusterimagepolicy", "require-signatures")).Fails("conversion webhook")
	show(c.Kubectl("lifeguard", "doctor")).Fails("Service cosign-system/webhook is missing", "require-signatures")
}

func theCure(c *harness.Cluster, p *standin.PolicyController) {
	heading("2. Lifeguard frees what is stuck")
	note("Installing lifeguard's chart. Its server runs as a local process, under the\nchart's RBAC, and waits 10 s in case the operator comes back.")
	c.InstallLifeguard("")
	start := time.Now()
	c.AwaitGone("crd", p.CRD)
	note("After %.0f s the policy and its Terminating CRD are gone, and it was saved first.", time.Since(start).Seconds())
	show(c.Kubectl("lifeguard", "restore")).OK(p.CRD, "1 object")
	show(c.Kubectl("lifeguard", "doctor")).OK("Healthy")
}

func theRefusal(c *harness.Cluster, p *standin.PolicyController) {
	heading("3. With lifeguard, the uninstall is refused whole")
	install(p)
	c.AwaitGuarded(p.Namespace, p.Name)
	census := p.Census()
	show(p.Helm("uninstall")).Fails("require-signatures", "erased, unreadable and undeletable")
	census.Intact()
	note("All %d objects of the release keep their UIDs, and it is still deployed.", len(census.UIDs))
}

func theUndo(c *harness.Cluster, p *standin.PolicyController) {
	heading("4. An erasure by mistake is undone")
	show(c.Kubectl("annotate", "secret/sh.helm.release.v1."+p.Name+".v1", "crd-lifeguard.io/allow-delete=erase", "-n", p.Namespace)).OK()
	uninstall := show(p.Helm("uninstall")).OK("To undo the erasure")
	p.Stop()
	note("Waiting until the policy and its CRD are gone.")
	c.AwaitGone("crd", p.CRD)
	snapshot := regexp.MustCompile(`snapshot-[0-9a-f-]+`).FindString(uninstall.Output)
	show(c.Kubectl("lifeguard", "restore", snapshot, "--yes")).OK("Created 2")
	note("Installing the operator again, over the restored CRD.")
	p.Install()
	p.AwaitFinalizer("require-signatures")
	c.AwaitAdopted(p.CRD, false)
	c.AwaitGuarded(p.Namespace, p.Name)
	show(c.Kubectl("get", "clusterimagepolicies")).OK("require-signatures")
}

func theCleanUninstall(c *harness.Cluster, p *standin.PolicyController) {
	heading("5. Delete the policy, and the uninstall goes through")
	census := p.Census()
	show(c.Kubectl("delete", "clusterimagepolicy", "require-signatures")).OK()
	show(p.Helm("uninstall")).OK()
	census.AwaitGone()
	note("None of the %d objects is left.", len(census.UIDs))
}

func install(p *standin.PolicyController) {
	note("Installing a chart shaped like policy-controller's, with a stand-in operator,\nand one ClusterImagePolicy.")
	p.Install()
	p.AddPolicy("require-signatures")
}

func heading(title string) { fmt.Printf("\n\n%s\n%s\n", title, strings.Repeat("=", len(title))) }

func note(format string, args ...any) { fmt.Printf("\n"+format+"\n", args...) }

// Helm prints warnings through a logger, whose time and source line say nothing here.
var logPrefix = regexp.MustCompile(`(?m)^[IW]\d{4} [\d:.]+ +\d+ warnings.go:\d+\] "(.*)"$`)

func show(result harness.Result) harness.Result {
	fmt.Printf("\n$ %s\n%s", result.Command, logPrefix.ReplaceAllString(result.Output, "$1"))
	return result
}

//go:build slow

package e2e

import "strings"

// withDependents makes sure that the operator is installed, and that a policy depends on it.
func (x *chaos) withDependents() {
	if !x.installed {
		x.installOrUpgrade()
	}
	if len(x.living) == 0 {
		x.until("create done", x.create)
	}
}

// upgradeAway upgrades to a chart without the operator.
func (x *chaos) upgradeAway() string {
	x.withDependents()
	census := x.p.Census()
	upgrade := upgradeTo(x.p.Release, configMap("nothing-else"))
	if !x.down {
		upgrade.Fails("crd-lifeguard refused to upgrade")
		census.Intact()
		return "upgrade refused"
	}
	// In an outage it is not judged. The deletes fail closed, but for the webhook configurations.
	x.c.Kubectl("get", "deployment/webhook", "service/webhook", "-n", x.p.Namespace).OK()
	x.heal()
	x.installOrUpgrade()
	return "upgrade failed closed"
}

// deleteManifest runs kubectl delete -f on the release's objects, the CRDs first.
func (x *chaos) deleteManifest() string {
	x.withDependents()
	operator := []string{"get", "deployment/webhook", "service/webhook", "clusterrolebinding/" + x.p.Group, "-n", x.p.Namespace, "-o", "jsonpath={..uid}"}
	before := x.c.Kubectl(operator...).OK().Stdout
	manifest := x.c.Kubectl("get", "crd", x.p.CRD, "-o", "yaml").OK().Stdout + "---\n" + x.c.Helm("get", "manifest", x.p.Name, "-n", x.p.Namespace).OK().Stdout
	x.c.WithInput(manifest).Kubectl("delete", "-f", "-", "-n", x.p.Namespace, "--ignore-not-found", "--wait=false").Fails()
	wantEqual(x.t, before, x.c.Kubectl(operator...).OK().Stdout)
	outcome := "manifest refused"
	if x.down {
		outcome = "manifest failed closed"
	}
	// Applying the source again brings back the rest.
	x.heal()
	x.installOrUpgrade()
	return outcome
}

// deleteOwner gives the CRD an owner, and deletes that.
func (x *chaos) deleteOwner() string {
	x.withDependents()
	owner := unique("owner")
	create(x.c, clusterRole(owner))
	patch := func(metadata string) {
		x.c.Kubectl("patch", "crd", x.p.CRD, "--type=merge", "-p", "metadata: {"+metadata+"}").OK()
	}
	patch(strings.TrimPrefix(childOf(x.c, x.p.Namespace, "clusterrole/"+owner), ", "))
	defer patch("ownerReferences: null")
	if x.down {
		// Lifeguard never saw this owner. The garbage collector is stopped at the CRD.
		x.c.Kubectl("delete", "clusterrole", owner).OK()
		return "owner deleted unseen"
	}
	x.c.AwaitRegistered("clusterrole/" + owner)
	x.c.Kubectl("delete", "clusterrole", owner).Fails("crd-lifeguard")
	return "owner refused"
}

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// packages is a package manager's API: a namespaced kind like OLM's ClusterServiceVersion, and a
// cluster-scoped one like Crossplane's Provider and its revisions.
type packages struct {
	standin.Operator
	group string
}

func newPackages(c *harness.Cluster, prefix string) packages {
	c.Helper()
	o := newOperator(c, prefix)
	p := packages{Operator: o, group: "packages." + o.Group()}
	providers := strings.Replace(harness.SchemalessCRD(p.group, "providers", "Provider"), "Namespaced", "Cluster", 1)
	create(c, namespace(o.Name), harness.SchemalessCRD(p.group, "versions", "Version"), providers)
	return p
}

func (p packages) manifest(kind, name, metadata string) string {
	return fmt.Sprintf("apiVersion: %s/v1\nkind: %s\nmetadata: {name: %s, namespace: %s%s}\n", p.group, kind, name, p.Name, metadata)
}

// add creates an object, and returns its name as kubectl takes it.
func (p packages) add(kind, name, metadata string) string {
	p.Cluster.Helper()
	create(p.Cluster, p.manifest(kind, name, metadata))
	return strings.ToLower(kind) + "." + p.group + "/" + name
}

// install applies the operator with an owner for some of its objects, and gives it a widget named "w".
func (p packages) install(owner string, keys ...string) {
	p.Cluster.Helper()
	applyOperator(p.Operator, p.Bundle().WithMetadata(strings.TrimPrefix(childOf(p.Cluster, p.Name, owner), ", "), keys...))
	p.Cluster.AwaitRegistered(owner, "-n", p.Name)
}

func TestTheLastOwnerOfAnOperatorIsRefusedUntilASuccessorTakesOver(t *testing.T) {
	c, _ := shared(t)
	p := newPackages(c, "versions")
	old := p.add("Version", "old", "")
	p.install(old, "deployment", "service", "account")
	census := c.CensusOf(p.Bundle().String())
	c.Plugin("check", old, "-n", p.Name).Fails("would be undeletable: default/w")
	c.Kubectl("delete", old, "-n", p.Name).Fails("refused to delete Version "+p.Name+"/old", "would be undeletable: default/w", "--cascade=orphan")
	c.AwaitEvent("old", "Refused", p.Name)

	successor := p.add("Version", "new", "")
	both := strings.TrimSuffix(childOf(c, p.Name, old), "]") + ", " + strings.Replace(strings.TrimPrefix(childOf(c, p.Name, successor), ", ownerReferences: ["), "true", "false", 1)
	c.Apply(p.Bundle().Only("deployment", "service", "account").WithMetadata(strings.TrimPrefix(both, ", ")).String())
	c.Kubectl("delete", old, "-n", p.Name).OK().Omits("crd-lifeguard")
	c.AwaitRegistered(successor, "-n", p.Name)
	c.Kubectl("delete", successor, "-n", p.Name).Fails("default/w")
	c.Kubectl("delete", successor, "-n", p.Name, "--cascade=orphan").OK()
	census.Intact()
}

func TestAnOwnerAtAnyDepthIsRefusedAndItsOverrideIsCarriedOut(t *testing.T) {
	c, _ := shared(t)
	p := newPackages(c, "providers")
	provider := p.add("Provider", "provider", "")
	revision := p.add("Provider", "revision", childOf(c, p.Name, provider))
	p.install(revision, "deployment", "crd", "empty crd")
	c.AwaitRegistered(provider)
	census := c.CensusOf(p.Bundle().Only("deployment", "crd", "empty crd").String())
	c.Kubectl("delete", provider).Fails("would be erased and undeletable: default/w", "allow-delete=erase")
	c.Kubectl("annotate", provider, "crd-lifeguard.io/allow-delete=true").OK()
	c.Kubectl("delete", provider).Fails("would be erased")
	census.Intact()

	c.Kubectl("annotate", "--overwrite", provider, "crd-lifeguard.io/allow-delete=erase").OK()
	c.Kubectl("delete", provider).OK()
	c.Kubectl("wait", p.CRD()+"/w", "-n", "default", "--for=jsonpath={.metadata.deletionTimestamp}", "--timeout=2m").OK()
	c.Kubectl("patch", p.CRD(), "w", "-n", "default", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
	census.AwaitGone()
}

func TestAReleaseThatHoldsOnlyTheOwnerOfACRDIsRefusedWhole(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		p := newPackages(c, "template")
		c.Kubectl("wait", "--for=condition=Established", "crd/providers."+p.group).OK()
		release := chart(c, p.Name, p.Name, p.manifest("Provider", "template", ""), configMap("settings"))
		release.Helm("install").OK()
		create(c, withMetadata(widgetCRD(p.Group()), childOf(c, p.Name, "provider."+p.group+"/template")), widget(p.Group(), p.Name, "w", ""))
		c.AwaitGuarded(p.Name, p.Name)
		census := release.Census()
		erased := "1 Widget object would be erased: " + p.Name + "/w"
		release.Helm("uninstall").Fails(erased)
		upgradeTo(release, configMap("settings")).Fails(erased, "provider."+p.group+"/template crd-lifeguard.io/allow-delete=erase")
		census.Intact()

		release.Override("erase")
		release.Helm("uninstall").OK()
		c.AwaitGone("crd", p.CRD())
	})
}

func TestAnOwnersControllerMayReplaceItButNotErase(t *testing.T) {
	c, _ := shared(t)
	p := newPackages(c, "replaced")
	manager := newSituation(c, unique("manager"))
	create(c, operator(manager.name, strings.Replace(writes(p.group, "providers", "providers/status"), "get,", "delete, get,", 1)))
	asManager := "--as=system:serviceaccount:" + manager.name + ":operator"
	workloads := p.add("Provider", "workloads", "")
	definitions := p.add("Provider", "definitions", "")
	p.install(workloads, "deployment")
	c.Apply(p.Bundle().Only("crd").WithMetadata(strings.TrimPrefix(childOf(c, p.Name, definitions), ", ")).String())
	c.AwaitRegistered(definitions)

	c.Kubectl("delete", workloads, "--dry-run=server").Fails("undeletable")
	c.Kubectl("delete", definitions, asManager).Fails("would be erased")
	c.Kubectl("delete", workloads, asManager).OK()
	c.AwaitGone("deployments", "-n", p.Name)
}

func TestATerminatingNamespaceIsNotHeldUpByAnOwnerInIt(t *testing.T) {
	c, _ := shared(t)
	p := newPackages(c, "terminating")
	p.install(p.add("Version", "only", ""), "deployment")
	c.Kubectl("annotate", "namespace", p.Name, "crd-lifeguard.io/allow-delete=true").OK()
	c.Kubectl("delete", "namespace", p.Name, "--wait=false").OK()
	c.AwaitGone("versions."+p.group, "-n", p.Name)
}

func TestATenantsOwnerReferencesAndMarksHoldUpNothing(t *testing.T) {
	c, _ := shared(t)
	p := newPackages(c, "victim")
	provider := p.add("Provider", "provider", "")
	release, bundle := installOperator(p.Operator)
	tenant := newSituation(c, unique("tenant"))
	marks := "annotations: {meta.helm.sh/release-name: " + p.Name + ", meta.helm.sh/release-namespace: " + p.Name + "}"
	owned := withMetadata(workload("StatefulSet", tenant.name), childOf(c, p.Name, provider))
	create(c, tenant.crd(), clusterRole(tenant.name, controls(tenant.group)), withMetadata(binding("RoleBinding", tenant.name, tenant.name), "namespace: "+tenant.name),
		withMetadata(workload("Deployment", tenant.name), marks), owned, tenant.widget("w", finalized))
	c.AwaitRegistered("deployments,statefulsets", "-n", tenant.name)

	uid := c.Kubectl("get", provider, "-o", "jsonpath={.metadata.uid}").OK().Stdout
	c.Kubectl("get", "validatingwebhookconfiguration", "crd-lifeguard", "-o", "json").OK().Omits(uid)
	c.Plugin("check", provider).OK("takes nothing")
	c.Kubectl("delete", provider).OK().Omits("crd-lifeguard")
	upgradeTo(release, bundle.Without("empty crd").String()).OK().Omits("crd-lifeguard")
}

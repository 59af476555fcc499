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

//go:build gitops

package gitops

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// newTenant makes a namespace whose user may do anything in it, and returns kubectl as that user.
func newTenant(c *harness.Cluster, name string) func(input string, args ...string) harness.Result {
	c.Helper()
	c.Kubectl("create", "namespace", name).OK()
	c.Kubectl("create", "rolebinding", name, "--clusterrole=cluster-admin", "--user", name, "-n", name).OK()
	return func(input string, args ...string) harness.Result {
		c.Helper()
		return c.WithInput(input).Kubectl(append(args, "-n", name, "--as", name)...)
	}
}

func TestATenantsMarksHoldUpNothing(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		c := o.Cluster
		c.Apply(o.Bundle().Only("crd").String())
		s := tool.install(c, o.Name, nil)
		name := o.Name + "-tenant"
		tenant := newTenant(c, name)
		marks := fmt.Sprintf(`annotations: {argocd.argoproj.io/tracking-id: "%s:apps/Deployment:%s/controller-a"}, `+
			`labels: {kustomize.toolkit.fluxcd.io/name: %[1]s, kustomize.toolkit.fluxcd.io/namespace: flux-system}`, o.Name, name)
		own := o.Bundle().Only("role", "binding", "deployment").With("widget", o.Widget("w")).WithMetadata(marks, "deployment").
			Replace("namespace: "+o.Name+"}", "namespace: "+name+"}").Replace("namespace: default", "namespace: "+name).
			Replace("[coordination.k8s.io], resources: [leases]", "["+o.Group()+"], resources: [widgets, widgets/status]")
		harness.Eventually(t, "the tenant's operator", func() error { return tenant(own.String(), "apply", "--validate=false", "-f", "-").Err() })
		s.awaitGuarded()
		if tool.kind == argoCD.kind {
			s.kubectl("patch", "--type=merge", "-p", `{"spec":{"syncPolicy":null}}`).OK()
			s.refresh(c, s.name)
			s.awaitStatus(`"requiresPruning":true`)
		}

		// Its deletion is looked at, but by a webhook that fails open.
		uid := s.kubectl("get", "-o", "jsonpath={.metadata.uid}").OK().Stdout
		closed := `jsonpath={.webhooks[?(@.failurePolicy=="Fail")].matchConditions}`
		c.Kubectl("get", "validatingwebhookconfiguration", "crd-lifeguard", "-o", closed).OK("guarded-group").Omits(uid)
		s.kubectl("delete").OK().Omits("crd-lifeguard")
	})
}

func TestATenantsApplicationOfTheSameNameLearnsAndUnlocksNothing(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	c := o.Cluster
	s := argoCD.guardedOperator(o, o.Bundle())
	name := o.Name + "-tenant"
	tenant := newTenant(c, name)
	// Without a status subresource, the tenant writes the inventory too.
	var forged unstructured.Unstructured
	harness.Check(t, forged.UnmarshalJSON([]byte(s.kubectl("get", "-o", "json").OK().Stdout)))
	forged.Object["metadata"] = map[string]any{"name": o.Name, "finalizers": []string{"resources-finalizer.argocd.argoproj.io"}}
	manifest, err := forged.MarshalJSON()
	harness.Check(t, err)
	tenant(string(manifest), "create", "--validate=false", "-f", "-").OK()
	c.Plugin("check", s.argument(), "-n", name).OK("takes nothing")

	census := c.CensusOf(needed(o).String())
	tenant("", "annotate", s.argument(), allowDelete+"erase").OK()
	tenant("", "delete", s.argument(), "--wait=false").OK().Omits("Widget")
	s.push(nil)
	s.awaitStatus("refused to prune")
	census.Intact()
	c.Kubectl("get", "events", "-n", name).OK().Omits("Widget")

	for _, event := range c.Audit() {
		if event.ObjectRef.Resource == "secrets" && event.ObjectRef.Namespace != "crd-lifeguard" {
			t.Errorf("lifeguard touched a Secret outside its namespace: %+v", event)
		}
	}
}

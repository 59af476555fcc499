//go:build gitops

package gitops

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// managed is lifeguard as Argo CD or Flux installs it: the first from the chart, the second from what
// helm template makes of that.
type managed struct {
	*source
	*harness.Lifeguard
	t    *testing.T
	port int
}

func manage(t *testing.T, tool tool) *managed {
	t.Helper()
	m := &managed{source: tool.newSource(shared.For(t), names.Product+"-"+tool.resource, nil), t: t, port: harness.FreePort(t)}
	if tool.kind == argoCD.kind {
		harness.Check(t, os.CopyFS(filepath.Join(m.c.Dir, "git", m.name), os.DirFS(harness.Chart())))
	}
	m.commit(m.render("1"))
	m.create()
	m.Lifeguard = m.c.Attach(m.port, nil)
	m.Replica = m.StartReplica(m.port)
	return m
}

func (m *managed) create() {
	m.c.Helper()
	manifest := strings.Replace(m.manifest(m.name, names.Product), "{prune: true, allowEmpty", "{selfHeal: true, prune: true, allowEmpty", 1)
	m.c.Apply(manifest)
	m.awaitSynced()
}

// render returns the bundle for an image tag, or writes Argo CD's values for it.
func (m *managed) render(tag string) standin.Bundle {
	m.c.Helper()
	values := fmt.Sprintf("{service: {port: %d}, image: {tag: %q}, orphanGrace: 1s}", m.port, tag)
	if m.kind == argoCD.kind {
		m.c.Write("git/"+m.name+"/.argocd-source.yaml", "helm: {valuesObject: "+values+"}\n")
		return nil
	}
	rendered := m.c.WithInput(values).Helm("template", names.Product, harness.Chart(), "-n", names.Product, "-f", "-").OK().Stdout
	return standin.Bundle{{Key: "chart", YAML: rendered}}
}

// wantSettled requires that the tool sees nothing to change in what the server has written.
func (m *managed) wantSettled() {
	m.c.Helper()
	generations := func() string {
		return m.c.Kubectl("get", "validatingwebhookconfigurations,validatingadmissionpolicies", names.Product,
			"-o", "jsonpath={range .items[*]}{.metadata.uid} {.metadata.generation} {end}").OK().Stdout
	}
	before := generations()
	m.git("commit", "--allow-empty", "-m", "nothing")
	m.revision = m.git("rev-parse", "HEAD")
	m.refresh(m.c, m.name)
	if m.kind == argoCD.kind {
		m.kubectl("wait", "--timeout=2m", "--for=jsonpath={.status.sync.revision}="+m.revision).OK()
		m.kubectl("get", "-o", "jsonpath={.status.sync.status} {.status.conditions} {.status.resources}").Omits("OutOfSync", "Warning", "Error").OK("Synced")
	} else {
		m.awaitSynced()
	}
	if after := generations(); after != before {
		m.t.Fatalf("the registrations changed from %s to %s", before, after)
	}
	m.c.Plugin("status").OK("The guard is in force").Omits("has lost")
}

// This test replaces the lifeguard that the others share, so it does not run beside them.
func TestLifeguardItselfUnderEachTool(t *testing.T) {
	lifeguard.Stop()
	shared.Helm("uninstall", names.Product, "-n", names.Product, "--no-hooks").OK()
	shared.For(t).AwaitNoTrace()
	defer func() { lifeguard = shared.InstallLifeguard("") }()
	for _, tool := range bothTools {
		passed := t.Run(tool.kind, func(t *testing.T) {
			m := manage(t, tool)
			o := newOperator(t)
			operator := tool.guardedOperator(o, o.Bundle())
			operator.kubectl("delete").Fails("undeletable: default/w")
			m.c.Plugin("status").OK(fmt.Sprintf("%s 1 %s/controller-a %s", o.CRD(), o.Name, tool.kind), "crd,namespace,"+tool.resource+",prune")
			orphan := standin.NewPolicyController(m.c, o.Name+"-orphan", "orphan", "policy."+o.Group())
			orphan.Install()
			orphan.AddPolicy("signed")
			orphan.RemoveOperator()
			m.c.AwaitAdopted(orphan.CRD, true)
			// The refusal's hold is still in the admission policy.
			m.wantSettled()

			m.sync(m.render("2"))
			m.c.Kubectl("get", "deployment", names.Product, "-n", names.Product, "-o", "jsonpath={..image}").OK("crd-lifeguard:2")
			m.Restart()
			operator.kubectl("delete").Fails("undeletable: default/w")
			m.c.Kubectl("get", "jobs", "-n", names.Product).OK("No resources")

			m.remove(orphan.CRD)
			m.c.AwaitNoTrace()
			m.c.Kubectl("get", "crd", orphan.CRD, "-o", "yaml", "--show-managed-fields").OK().Omits(names.Product)
			o.DeleteWidget("w")
			operator.kubectl("delete").OK()
			// An orphaned CRD breaks Argo CD's cache for the whole cluster.
			m.c.Kubectl("patch", "clusterimagepolicies.v1alpha1."+orphan.Group, "signed", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
			orphan.Helm("uninstall").OK()
		})
		if !passed {
			session.Fatalf("the lifeguard of a failed test is in the way of all others")
		}
	}
}

// remove deletes the Application or Kustomization, while a CRD is adopted.
func (m *managed) remove(adopted string) {
	m.c.Helper()
	if m.kind == flux.kind {
		m.kubectl("delete").OK()
		m.c.AwaitNoTrace()
		// A Kustomization runs no hook.
		m.c.In(m.t.TempDir()).Plugin("hand-back", "--all", "--yes").OK()
		return
	}
	// Without its resources first, as argocd app delete --cascade=false does it.
	m.kubectl("patch", "--type=json", "-p", `[{"op":"test","path":"/metadata/finalizers/0","value":"resources-finalizer.argocd.argoproj.io"},`+
		`{"op":"remove","path":"/metadata/finalizers/0"}]`).OK()
	m.kubectl("delete", "--wait=false").OK()
	m.RunHook().OK("not being removed")
	m.c.AwaitGone(m.argument(), "-n", m.namespace)
	m.c.AwaitGone("jobs", "-n", names.Product)
	m.c.Plugin("status").OK("The guard is in force")
	m.c.AwaitAdopted(adopted, true)

	m.commit(m.render("3"))
	m.create()
	m.kubectl("delete", "--wait=false").OK()
	m.RunHook().Omits("not being removed")
	m.c.AwaitGone(m.argument(), "-n", m.namespace)
}

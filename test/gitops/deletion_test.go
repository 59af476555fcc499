//go:build gitops

package gitops

import (
	"cmp"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

const (
	stillDepend = "Widget objects still depend on it"
	allowDelete = "crd-lifeguard.io/allow-delete="
)

func TestADeletionIsRefusedWholeUntilTheDependentsAreGone(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		s := tool.guardedOperator(o, o.Bundle())
		census := o.Cluster.CensusOf(o.Bundle().With("widget", o.Widget("w")).String())
		harm := "1 Widget object would be undeletable: default/w"
		if tool.kind == flux.kind {
			harm = "1 Widget object would be erased and undeletable: default/w"
			s.plugin("check").Fails("To keep the CRDs and their objects", "crd/"+o.CRD()+" kustomize.toolkit.fluxcd.io/prune=disabled")
		}
		s.plugin("check").Fails(harm).Omits("helm")
		s.kubectl("delete").Fails("refused to delete "+tool.kind, harm, "To delete only the "+tool.kind, "kubectl lifeguard drain "+tool.resource)
		s.awaitEvent("Refused", stillDepend)
		census.Intact()

		defer o.FinalizeMeanwhile("w")()
		s.plugin("drain", "--yes").OK("Nothing depends on it any more", "kubectl delete "+tool.resource)
		s.plugin("check").OK("allowed")
		removable := o.Cluster.CensusOf(tool.removable(o.Bundle()).String())
		s.kubectl("delete").OK()
		removable.AwaitGone()
	})
}

// nested installs an operator through a parent that installs its Application or Kustomization.
func nested(t tool, o standin.Operator) (parent, child *source) {
	o.Cluster.Helper()
	child = t.newSource(o.Cluster, o.Name, o.Bundle())
	parent = t.install(o.Cluster, o.Name+"-parent", standin.Bundle{{Key: "child", YAML: t.manifest(o.Name, o.Name)}})
	child.awaitSynced()
	o.AddWidget("w")
	parent.awaitGuarded()
	return parent, child
}

func TestAParentIsRefusedAndItsPruneFinishesByItself(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		parent, _ := nested(tool, o)
		census := o.Cluster.CensusOf(o.Bundle().With("child", tool.manifest(o.Name, o.Name)).String())
		parent.plugin("check").Fails("default/w")
		parent.kubectl("delete").Fails("undeletable: default/w")
		parent.push(nil)
		parent.awaitEvent("Refused", "refused to delete "+tool.kind+" "+tool.namespace+"/"+o.Name+": "+stillDepend)
		census.Intact()

		removable := o.Cluster.CensusOf(tool.removable(o.Bundle()).String())
		o.DeleteWidget("w")
		parent.awaitSynced()
		removable.AwaitGone()
	})
}

func TestAnOverrideOnAParentIsCarriedOutWhole(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		parent, child := nested(tool, o)
		removable := o.Cluster.CensusOf(o.Bundle().Without("crd", "empty crd").String())
		parent.kubectl("annotate", allowDelete+"true").OK()
		if tool.kind == flux.kind {
			parent.kubectl("delete").Fails("would be erased", allowDelete+"erase")
			parent.kubectl("annotate", "--overwrite", allowDelete+"erase").OK()
		}
		parent.kubectl("delete").OK()
		parent.awaitEvent("Overridden", `User "admin"`)
		removable.AwaitGone()
		o.Cluster.AwaitGone(child.argument(), "-n", tool.namespace)
		if erased := o.Cluster.CRD(o.CRD()).Terminating; erased != (tool.kind == flux.kind) {
			t.Fatalf("the CRD is Terminating: %t", erased)
		}
	})
}

func TestAnApplicationSetIsAnOwner(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	c := o.Cluster
	child := argoCD.newSource(c, o.Name, o.Bundle())
	set := o.Name + "-set"
	c.Apply(applicationSet(set, o.Name, o.Name))
	child.awaitSynced()
	o.AddWidget("w")
	c.AwaitRegistered("applicationset/"+set, "-n", "argocd")
	census := c.CensusOf(o.Bundle().String())
	c.Plugin("check", "applicationset/"+set, "-n", "argocd").Fails("default/w")
	c.Kubectl("delete", "applicationset", set, "-n", "argocd").Fails("undeletable: default/w", "--cascade=orphan")
	c.Kubectl("delete", "applicationset", set, "-n", "argocd", "--cascade=orphan", "--dry-run=server").OK()

	c.Apply(applicationSet(set, o.Name))
	awaitEventOn(c, "ApplicationSet", set, "Refused", "refused to delete Application argocd/"+o.Name)
	child.awaitEvent("Refused", stillDepend)
	census.Intact()

	o.DeleteWidget("w")
	c.Kubectl("delete", "applicationset", set, "-n", "argocd").OK()
	census.Without("CustomResourceDefinition").AwaitGone()
}

func TestADeletionThatLeavesTheOperatorIsAllowed(t *testing.T) {
	keep := func(annotation string) func(standin.Bundle) standin.Bundle {
		return func(bundle standin.Bundle) standin.Bundle {
			return bundle.WithMetadata("annotations: {" + annotation + "}")
		}
	}
	t.Parallel()
	for name, tc := range map[string]struct {
		tool   tool
		patch  string
		optOut func(standin.Bundle) standin.Bundle
	}{
		"an Application without the finalizer": {tool: argoCD, patch: `{"metadata":{"finalizers":null}}`},
		"Delete=false on the Application":      {tool: argoCD, patch: `{"spec":{"syncPolicy":{"syncOptions":["Delete=false"]}}}`},
		"Delete=false":                         {tool: argoCD, optOut: keep("argocd.argoproj.io/sync-options: Delete=false")},
		"Helm's keep":                          {tool: argoCD, optOut: keep("helm.sh/resource-policy: keep")},
		"a suspended Kustomization":            {tool: flux, patch: `{"spec":{"suspend":true}}`},
		"one that does not prune":              {tool: flux, patch: `{"spec":{"prune":false}}`},
		"deletionPolicy Orphan":                {tool: flux, patch: `{"spec":{"deletionPolicy":"Orphan"}}`},
		"prune disabled":                       {tool: flux, optOut: keep("kustomize.toolkit.fluxcd.io/prune: disabled")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t)
			bundle := o.Bundle()
			if tc.optOut != nil {
				bundle = tc.optOut(bundle)
			}
			s := tc.tool.guardedOperator(o, bundle)
			census := o.Cluster.CensusOf(bundle.With("widget", o.Widget("w")).String())
			s.kubectl("patch", "--type=merge", "-p", cmp.Or(tc.patch, "{}")).OK()
			s.plugin("check").OK()
			s.kubectl("delete").OK().Omits("crd-lifeguard")
			census.Intact()
		})
	}
}

func TestAnApplicationsOwnObjectCountsUnlessItsWaveGoesFirst(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	bundle := o.Bundle().With("widget", o.Widget("own"))
	s := argoCD.install(o.Cluster, o.Name, bundle)
	s.awaitGuarded()
	s.kubectl("delete").Fails("undeletable: default/own", "Application "+o.Name+" would make it again").Omits("kubectl delete widgets")

	s.sync(bundle.WithMetadata(`annotations: {argocd.argoproj.io/sync-wave: "1"}`, "widget"))
	census := o.Cluster.CensusOf(argoCD.removable(bundle).String())
	s.kubectl("delete", "--wait=false").OK()
	o.Finalize("own")
	census.AwaitGone()
}

func TestAKustomizationTakesItsHelmReleaseAlong(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	c := o.Cluster
	helmRelease := fmt.Sprintf("apiVersion: helm.toolkit.fluxcd.io/v1\nkind: HelmRelease\nmetadata: {name: %s, namespace: flux-system}\nspec: {targetNamespace: %[1]s}\n", o.Name)
	s := flux.install(c, o.Name, o.Bundle().Only("namespace").With("release", helmRelease).WithMetadata("annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}", "namespace"))

	// What helm-controller would do.
	c.Kubectl("create", "clusterrolebinding", o.Name, "--clusterrole=cluster-admin", "--serviceaccount=flux-system:helm-controller").OK()
	asController := "--kube-as-user=system:serviceaccount:flux-system:helm-controller"
	chart := filepath.Dir(c.Write(o.Name+"/Chart.yaml", "apiVersion: v2\nname: operator\nversion: 0.1.0\n"))
	labels := "labels: {helm.toolkit.fluxcd.io/name: " + o.Name + ", helm.toolkit.fluxcd.io/namespace: flux-system}"
	c.Write(o.Name+"/templates/all.yaml", o.Bundle().Without("namespace").WithMetadata(labels).String())
	release := harness.Release{Cluster: c, Namespace: o.Name, Name: o.Name, Chart: chart}
	release.Helm("install", asController).OK()
	patch := []string{"patch", "helmrelease", o.Name, "-n", "flux-system", "--field-manager=helm-controller", "--type=merge", "-p"}
	c.Kubectl(append(patch, `{"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)...).OK()
	c.Kubectl(append(patch, fmt.Sprintf(`{"status":{"history":[{"name":%q,"namespace":%[1]q}]}}`, o.Name), "--subresource=status")...).OK()
	o.AddWidget("w")
	s.awaitGuarded()
	census := release.Census()

	s.kubectl("delete").Fails("erased and undeletable: default/w")
	c.Plugin("check", "helmrelease/"+o.Name, "-n", "flux-system").Fails("uninstall would be refused", "default/w")
	release.Helm("uninstall", asController).Fails("default/w")
	awaitEventOn(c, "HelmRelease", o.Name, "Refused", "refused to uninstall release")
	census.Intact()

	defer o.FinalizeMeanwhile("w")()
	c.In(harness.TempDir(t)).Plugin("drain", o.Name, "-n", o.Name, "--yes").OK("remove its HelmRelease").Omits("helm uninstall")
	o.AddWidget("w")
	s.kubectl("annotate", allowDelete+"erase").OK()
	s.kubectl("delete").OK()
	release.Helm("uninstall", asController).OK()
}

//go:build gitops

package gitops

import (
	"fmt"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// needed is the operator without what goes before any hold can be in force, or is not needed to run.
func needed(o standin.Operator) standin.Bundle { return o.Bundle().Without("webhook") }

func TestAPruneLeavesTheOperatorAbleToFinalize(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		s := tool.guardedOperator(o, o.Bundle().With("extra", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra, namespace: "+o.Name+"}\n"))
		census := o.Cluster.CensusOf(needed(o).With("widget", o.Widget("w")).String())
		s.push(nil)
		s.awaitEvent("Refused", "refused to prune Deployment "+o.Name+"/controller-a from "+tool.kind)
		s.awaitStatus("would be undeletable: default/w")
		o.Cluster.AwaitGone("configmap/extra", "-n", o.Name)
		census.Intact()

		removable := o.Cluster.CensusOf(tool.removable(needed(o)).String())
		o.DeleteWidget("w")
		s.awaitSynced()
		removable.AwaitGone()
	})
}

func TestAPruneErasesNoObjectWithTheOperatorsNamespace(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		s := tool.guardedOperator(o, o.Bundle())
		o.DeleteWidget("w")
		atHome := fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: at-home, namespace: %s}\n", o.Group(), o.Name)
		o.Cluster.Apply(atHome)
		census := o.Cluster.CensusOf(o.Bundle().Only("namespace", "crd").With("widget", atHome).String())
		s.push(nil)
		s.awaitEvent("Refused", "refused to delete namespace "+o.Name)
		// Without the server's memory, as at a retry long after.
		o.Cluster.Plugin("check", "namespace/"+o.Name).Fails("would be erased: " + o.Name + "/at-home")
		census.Intact()

		o.Cluster.Kubectl("delete", o.CRD(), "at-home", "-n", o.Name).OK()
		s.awaitSynced()
		o.Cluster.AwaitGone("namespace", o.Name)
	})
}

func TestARevertAfterARefusedPruneBringsAllBack(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		s := tool.guardedOperator(o, o.Bundle())
		census := o.Cluster.CensusOf(needed(o).String())
		s.push(o.Bundle().Only("namespace", "crd"))
		s.awaitStatus("refused to prune")
		pending := tool.kind + " " + tool.namespace + "/" + o.Name + " keeps trying a prune"
		harness.Eventually(t, "status to name the prune", func() error {
			return harness.Unless(o.Cluster.Plugin("status").Says(pending), "it does not")
		})
		// The hold from the refusal is not in the way of the next change.
		s.sync(o.Bundle())
		census.Intact()
		o.Cluster.Kubectl("get", "validatingwebhookconfiguration", o.Name+"-webhook").OK()
	})
}

func TestAPruneOfAnOperatorWithItsObjectsCompletes(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		bundle := o.Bundle().With("widget", o.Widget("own"))
		s := tool.install(o.Cluster, o.Name, bundle)
		o.AwaitGuarded()
		s.awaitGuarded()
		census := o.Cluster.CensusOf(tool.removable(bundle).String())
		s.push(nil)
		s.awaitEvent("Refused", stillDepend)
		o.Finalize("own")
		s.awaitSynced()
		census.AwaitGone()
	})
}

func TestAnOverrideOnTheWorkloadLetsAPruneGo(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		s := tool.guardedOperator(o, o.Bundle())
		kept := o.Bundle().Only("namespace", "crd")
		census := o.Cluster.CensusOf(tool.removable(o.Bundle().Without("namespace", "crd")).String())
		s.push(kept)
		s.awaitStatus("kubectl annotate --overwrite deployment.apps/controller-a " + allowDelete + "true -n " + o.Name)
		o.Cluster.Kubectl("annotate", "deployment/controller-a", allowDelete+"true", "-n", o.Name).OK()
		s.awaitSynced()
		census.AwaitGone()
		s.awaitEvent("Overridden", "prune Deployment")
		o.Cluster.Kubectl("get", o.CRD(), "w", "-n", "default").OK()
	})
}

// harmlessSyncs takes an operator with a dependent through changes that delete some of its objects.
func harmlessSyncs(o standin.Operator, s *source) {
	c := o.Cluster
	c.Helper()
	bundle := o.Bundle()
	for _, step := range []struct {
		change func(standin.Bundle) standin.Bundle
		gone   string
	}{
		{func(b standin.Bundle) standin.Bundle { return b.Replace("settings-a", "settings-b") }, "configmap/settings-a"},
		{func(b standin.Bundle) standin.Bundle {
			return b.Replace("-rights", "-grants").Replace("name: leases", "name: locks")
		}, "role/leases"},
		{func(b standin.Bundle) standin.Bundle { return b.Without("webhook") }, "validatingwebhookconfiguration/" + o.Name + "-webhook"},
		{func(b standin.Bundle) standin.Bundle {
			return b.Replace("controller-a", "controller-b").Replace("--first", "--second").Replace("manager-account", "other-account").Replace("-grants", "-rights").Replace("name: locks", "name: leases")
		}, "deployment/controller-a"},
	} {
		bundle = step.change(bundle)
		s.sync(bundle)
		c.AwaitGone(step.gone, "-n", o.Name)
	}
}

func TestNoHarmlessSyncIsRefused(t *testing.T) {
	withEachTool(t, func(t *testing.T, tool tool) {
		o := newOperator(t)
		c := o.Cluster
		s := tool.guardedOperator(o, o.Bundle())
		harmlessSyncs(o, s)

		// A new selector needs a new Deployment. Argo CD also creates a hook anew at each sync.
		force := `annotations: {kustomize.toolkit.fluxcd.io/force: enabled, argocd.argoproj.io/sync-options: "Force=true,Replace=true"}`
		hook := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, namespace: " + o.Name + ", annotations: {argocd.argoproj.io/hook: Sync}}\n"
		bundle := o.Bundle().WithMetadata(force, "deployment").With("hook", hook)
		s.sync(bundle)
		o.AwaitGuarded()
		uid := func() string {
			return c.Kubectl("get", "deployment/controller-a", "-n", o.Name, "-o", "jsonpath={.metadata.uid}").OK().Stdout
		}
		before := uid()
		s.sync(bundle.Replace("track: first", "track: second"))
		if uid() == before {
			t.Fatal("the Deployment was not replaced")
		}
		s.awaitEvent("OperatorDeleted", stillDepend)

		if tool.kind == flux.kind {
			s.sync(bundle.Replace("track: first", "track: second").Without("empty crd"))
			c.AwaitGone("crd/gizmos." + o.Group())
		}
		o.AwaitGuarded()
		c.Kubectl("delete", "validatingwebhookconfiguration", o.Name+"-webhook").OK()
		c.Kubectl("delete", "deployment/controller-a", "-n", o.Name).OK("Warning", "would be undeletable: default/w")
		wantNoRefusal(o)
	})
}

func TestAManualSyncOfAnotherRevisionIsJudgedToo(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := argoCD.guardedOperator(o, o.Bundle())
	s.kubectl("patch", "--type=merge", "-p", `{"spec":{"syncPolicy":null}}`).OK()
	syncTo := func(bundle standin.Bundle, want string) {
		s.git("checkout", "-B", "other", "main")
		s.commit(bundle)
		s.kubectl("patch", "--type=merge", "-p", `{"operation":{"sync":{"prune":true,"revision":"`+s.revision+`"}}}`).OK()
		harness.Eventually(t, "the sync", func() error {
			got := s.kubectl("get", "-o", "jsonpath={.status.operationState.syncResult.revision} {.status.operationState.phase}").Stdout
			return harness.Unless(got == s.revision+" "+want, "it is at %s", got)
		})
	}
	renamed := o.Bundle().Replace("settings-a", "settings-b")
	syncTo(renamed, "Succeeded")
	census := o.Cluster.CensusOf(renamed.Without("webhook").String())
	syncTo(o.Bundle().Only("namespace", "crd", "empty crd"), "Failed")
	census.Intact()
}

//go:build gitops

package gitops

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// These tests change the cluster for all, so they do not run beside others.

func TestInAnOutageSyncsWorkAndNoOperatorOrCRDGoes(t *testing.T) {
	operators := map[string]standin.Operator{}
	sources := map[string]*source{}
	for _, tool := range bothTools {
		operators[tool.kind] = newOperator(t)
		sources[tool.kind] = tool.guardedOperator(operators[tool.kind], operators[tool.kind].Bundle())
	}
	lifeguard.Stop()
	defer lifeguard.Restart()
	for _, tool := range bothTools {
		o, s := operators[tool.kind], sources[tool.kind]
		harmlessSyncs(o, s)
		o.Cluster.Kubectl("rollout", "restart", "deployment/controller-b", "-n", o.Name).OK()
		s.kubectl("delete").Fails("failed calling webhook")
		o.Cluster.Kubectl("delete", "crd", o.CRD()).Fails("failed calling webhook")
		tool.install(o.Cluster, o.Name+"-bystander", nil).kubectl("delete").OK()
	}
}

func TestWarnModeRefusesNeitherDeletionNorPrune(t *testing.T) {
	c := shared.For(t)
	lifeguard.Stop()
	warning := lifeguard.StartReplica(lifeguard.Port, "-config", c.Write("warn.yaml", "mode: warn\n"))
	defer lifeguard.Restart()
	defer warning.Stop()
	for _, tool := range bothTools {
		deleted, pruned := newOperator(t), newOperator(t)
		s := tool.guardedOperator(deleted, deleted.Bundle())
		s.kubectl("delete", "--wait=false").OK("warn mode", "default/w")
		s.awaitEvent("WouldRefuse", stillDepend)

		s = tool.guardedOperator(pruned, pruned.Bundle())
		s.sync(pruned.Bundle().Only("namespace", "crd", "empty crd"))
		s.awaitEvent("WouldRefuse", "would refuse to prune")
		c.AwaitGone("deployments", "-n", pruned.Name)
		c.AwaitGone("deployments", "-n", deleted.Name)
	}
}

func TestAnArgoCDThatTracksByLabelIsGuardedToo(t *testing.T) {
	o := newOperator(t)
	track := func(method string) {
		o.Cluster.Kubectl("patch", "configmap/argocd-cm", "-n", "argocd", "--type=merge", "-p", `{"data":{"application.resourceTrackingMethod":"`+method+`"}}`).OK()
	}
	track("label")
	defer track("annotation")
	s := argoCD.guardedOperator(o, o.Bundle())
	o.Cluster.Kubectl("get", "deployments", "-n", o.Name, "-o", "yaml").OK("app.kubernetes.io/instance: " + o.Name).Omits("tracking-id")
	census := o.Cluster.CensusOf(needed(o).String())
	s.kubectl("delete").Fails("undeletable: default/w")
	s.push(o.Bundle().Only("namespace", "crd", "empty crd"))
	s.awaitStatus("refused to prune")
	census.Intact()
	o.DeleteWidget("w")
	s.awaitSynced()
	s.kubectl("delete").OK()
}

package pipeline

import (
	"context"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// Upgrade judges a Helm upgrade or rollback, by what remains after it.
func (j *Judge) Upgrade(ctx context.Context, upgrade helm.Upgrade) *verdict.Verdict {
	removal := model.Removal{Change: model.NewChange(upgrade.Release), Action: upgrade.Action, KeepCRDs: helm.KeepAnnotation}
	lineage, err := j.shape.Lineage(ctx)
	if err == nil {
		err = j.spread(ctx, lineage, lineage.Upgrade(upgrade.Manifest, &removal.Change))
	}
	if err != nil {
		return unknownImpact(removal, err)
	}
	lineage.LoseServices(&removal.Change)
	lineage.Reconvert(upgrade.Manifest, &removal.Change, upgrade.Converter)

	dropped := slices.DeleteFunc(removal.Sorted(), func(node model.Node) bool { return !node.Marks.Release().Is(upgrade.Release) })
	regranted := nodesOf(removal.Regranted)
	removal.Subject = helm.Subject(slices.Concat(dropped, regranted))
	removal.Override = upgradeOverride(dropped, regranted)
	removal.SetWatchedOverride(removal.Override.Value)
	if !removal.DeletesAnyCRDByName() {
		removal.KeepCRDs = ""
	}
	if len(removal.Workloads) > 0 {
		removal.Target = removal.Workloads[0].Ref().Target()
	}
	return j.judge(ctx, removal, lineage.Cluster)
}

// upgradeOverride looks on what the upgrade drops, workloads first, or else on a workload that loses rights.
func upgradeOverride(dropped, regranted []model.Node) model.Override {
	var workloads, others []model.Node
	for _, node := range dropped {
		switch {
		case node.IsWorkload():
			workloads = append(workloads, node)
		case node.GroupKind != model.CRDKind:
			others = append(others, node)
		}
	}
	override := overrideAmong(slices.Concat(workloads, others))
	if override.Holder.Name == "" {
		override = overrideAmong(regranted)
	}
	// A CRD that the upgrade drops by name takes its own.
	override.OnCRDs = !slices.ContainsFunc(others, func(node model.Node) bool { return node.GroupKind != model.ServiceKind })
	return override
}

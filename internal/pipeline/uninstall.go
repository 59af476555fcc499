package pipeline

import (
	"context"
	"slices"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// UnreadableUninstall is the verdict on a Helm uninstall whose record cannot be read.
func UnreadableUninstall(before helm.Stored, err error) *verdict.Verdict {
	return verdict.Failed(helm.BareRemoval(before, before.StorageID()), verdict.UnreadableSource, kube.Unobserved(err))
}

// Uninstall judges a Helm uninstall.
func (j *Judge) Uninstall(ctx context.Context, attempt helm.Uninstall) *verdict.Verdict {
	release := attempt.Record.Owner()
	if j.config.For(release).Ignore {
		return verdict.New(helm.BareRemoval(attempt.Before, release), nil)
	}
	// An allowed uninstall needs its pass, and a pass needs these reads.
	lineage, err := j.shape.Lineage(ctx)
	if err != nil {
		return verdict.Failed(attempt.Removal(nil), verdict.CannotPass, kube.Unobserved(err))
	}
	removal := attempt.Removal(j.verifyOwnership(ctx, release, lineage.FindAll(attempt.Contents.Deleted)))
	lineage.InferShipped(&removal.Change)
	cascade := lineage.Cascade(&removal.Change)
	// The override decides whether the CRDs stay, and it may be inherited from a removal that covers the rest.
	cascade.SpareCRDs(true)
	err = j.spread(ctx, lineage, cascade)
	j.Terms.Apply(&removal, lineage.UIDs(&removal.Change))
	if err == nil && (removal.Override.Value != model.OverrideStrand || j.IgnoresOverrides) {
		cascade.SpareCRDs(false)
		err = j.spread(ctx, lineage, cascade)
	}
	if err != nil {
		return verdict.Failed(removal, verdict.CannotPass, kube.Unobserved(err))
	}
	v := j.judge(ctx, removal, lineage.Cluster)
	hasCustomKind := slices.ContainsFunc(attempt.Contents.Deleted, func(ref model.ObjectRef) bool { return lineage.Kinds[ref.GroupKind] != nil })
	if gap, found := lineage.Gap(); found && hasCustomKind {
		v.Fail(verdict.UnknownImpact, gap)
	}
	return v
}

// verifyOwnership returns the nodes that count. A record is untrusted, so a node that does not name the
// release counts only if the record's writer could really delete it.
func (j *Judge) verifyOwnership(ctx context.Context, release model.Owner, nodes []model.Node) []model.Node {
	counts := make([]bool, len(nodes))
	kube.InParallel(len(nodes), func(i int) {
		switch named := nodes[i].Marks.Release(); {
		case named.Is(release):
			counts[i] = true
		case !j.config.For(named).Ignore:
			counts[i] = j.MayDelete == nil || j.MayDelete(ctx, nodes[i].ObjectRef)
		}
	})
	var verified []model.Node
	for i, node := range nodes {
		if counts[i] {
			verified = append(verified, node)
		}
	}
	return verified
}

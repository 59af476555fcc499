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
	crds, err := j.crds()
	var parts []model.Part
	if err == nil {
		parts, err = j.reader.Parts(ctx, attempt.Contents.Deleted, crds)
	}
	if err != nil {
		// An allowed uninstall needs its pass, and a pass needs these reads.
		return verdict.Failed(attempt.Removal(nil), verdict.CannotPass, kube.Unobserved(err))
	}
	parts = j.verifyOwnership(ctx, release, parts)
	v := j.judge(ctx, attempt.Removal(parts), crds)
	for _, part := range parts {
		if part.UID != "" {
			v.AllowedUIDs = append(v.AllowedUIDs, part.UID)
		}
	}
	slices.Sort(v.AllowedUIDs)
	return v
}

// verifyOwnership returns the parts that count. A record is untrusted, so a part that does not name the
// release counts only if the record's writer could really delete it.
func (j *Judge) verifyOwnership(ctx context.Context, release model.Owner, parts []model.Part) []model.Part {
	counts := make([]bool, len(parts))
	kube.InParallel(len(parts), func(i int) {
		switch part := parts[i]; {
		case part.Owner.Is(release):
			counts[i] = true
		case !j.config.For(part.Owner).Ignore:
			counts[i] = j.MayDelete == nil || j.MayDelete(ctx, part.ObjectRef)
		}
	})
	var verified []model.Part
	for i, part := range parts {
		if counts[i] {
			verified = append(verified, part)
		}
	}
	return verified
}

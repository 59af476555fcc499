package guard

import (
	"context"
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// admitUpgrade sees an install, an upgrade or a rollback start. Refusing the new record stops Helm with
// nothing changed. Otherwise it clears the way.
func (g *Guard) admitUpgrade(ctx context.Context, r *webhook.Request) webhook.Answer {
	stored, err := readRecord(r.Kind.Kind, r.Object.Raw)
	if err != nil {
		return webhook.Answer{}
	}
	judging, cancel := context.WithTimeout(ctx, g.Config.VerdictTimeout.Value())
	defer cancel()
	upgrade := holds.Upgrade{Subject: holds.Subject{Release: stored.StorageID(), User: r.UserInfo.Username, RecordNamespace: stored.Namespace}}
	var answer webhook.Answer
	if record, contents, err := g.decode(judging, stored); err == nil {
		upgrade.Release = record.Owner()
		upgrade.Contents = &contents
		upgrade.DroppedUIDs = g.droppedCRDs(record.Owner(), contents)
		parsed, mightHarm := g.screenUpgrade(judging, stored, record, contents)
		switch {
		case !mightHarm && len(upgrade.DroppedUIDs) == 0:
		case !g.userCanDeleteRelease(judging, r, upgrade.Subject):
			upgrade.DroppedUIDs = nil
		case mightHarm:
			answer = g.judgeUpgrade(ctx, judging, r, stored, parsed)
		}
	}
	if answer.Refused() || webhook.IsDryRun(r) {
		return answer
	}
	if err := g.Holds.Upgrade(ctx, upgrade); err != nil {
		slog.Warn("could not clear the way for an upgrade", "release", upgrade.Release.String(), "error", err)
	}
	return answer
}

// screenUpgrade asks the caches whether an upgrade takes anything from an operator, so that an ordinary one
// costs no read.
func (g *Guard) screenUpgrade(ctx context.Context, stored helm.Stored, record *helm.Record, contents helm.Contents) (parsed helm.Upgrade, mightHarm bool) {
	lineage := g.Tracer.Lineage()
	if stored.Status() == helm.PendingInstall || lineage == nil || g.Config.For(record.Owner()).Ignore {
		return parsed, false
	}
	err := g.limitDecoding(ctx, stored.Namespace, func() (err error) {
		parsed, err = record.Upgrade(contents)
		return err
	})
	return parsed, err == nil && lineage.UpgradeMightHarm(parsed.Manifest)
}

func (g *Guard) judgeUpgrade(ctx, judging context.Context, r *webhook.Request, stored helm.Stored, upgrade helm.Upgrade) webhook.Answer {
	v := g.newJudge(judging, r).Upgrade(judging, upgrade)
	g.save(judging, r, v)
	// Without an override, each CRD and owner is judged once more as Helm deletes it, which may be minutes later.
	if !v.Refused() && model.AcceptedBy(v.Override.Value) != 0 && g.Config.Mode == config.Enforce && !webhook.IsDryRun(r) {
		verdictBy, _ := judging.Deadline()
		if err := g.Holds.Cascade(ctx, cascadeOf(r.UserInfo.Username, stored.Ref(), v), verdictBy.Add(holds.Timeout/2)); err != nil {
			v.Fail(verdict.CannotPass, kube.Unobserved(err))
		}
	}
	return g.answer(ctx, r, byUpgrade, v)
}

// droppedCRDs are those CRDs of a release of which its new manifest has neither the CRD nor an object.
func (g *Guard) droppedCRDs(release model.Owner, contents helm.Contents) []types.UID {
	listed := slices.Concat(contents.Deleted, contents.Kept)
	var dropped []types.UID
	for _, crd := range g.Inventory.CRDs.All() {
		isOrUsesCRD := func(object model.ObjectRef) bool {
			return object.GroupKind == crd.GroupKind() || object.GroupKind == model.CRDKind && object.Name == crd.Name
		}
		if crd.Marks.Release().Is(release) && !slices.ContainsFunc(listed, isOrUsesCRD) {
			dropped = append(dropped, crd.UID)
		}
	}
	slices.Sort(dropped)
	return dropped
}

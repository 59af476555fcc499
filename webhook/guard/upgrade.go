package guard

import (
	"context"
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
)

// admitUpgrade sees an install, an upgrade or a rollback start, and clears its way. It never refuses.
func (g *Guard) admitUpgrade(ctx context.Context, r *webhook.Request) webhook.Answer {
	stored, err := readRecord(r.Kind.Kind, r.Object.Raw)
	if err != nil || webhook.IsDryRun(r) {
		return webhook.Answer{}
	}
	upgrade := holds.Upgrade{Subject: holds.Subject{Release: stored.StorageID(), User: r.UserInfo.Username, RecordNamespace: stored.Namespace}}
	reading, cancel := context.WithTimeout(ctx, registration.UpgradeReading)
	defer cancel()
	if record, contents, err := g.decode(reading, stored); err == nil {
		upgrade.Release = record.Owner()
		upgrade.Contents = &contents
		upgrade.DroppedUIDs = g.droppedCRDs(record.Owner(), contents)
	}
	if len(upgrade.DroppedUIDs) > 0 && !g.userCanDeleteRelease(reading, r, upgrade.Subject) {
		upgrade.DroppedUIDs = nil
	}
	if err := g.Holds.Upgrade(ctx, upgrade); err != nil {
		slog.Warn("could not clear the way for an upgrade", "release", upgrade.Release.String(), "error", err)
	}
	return webhook.Answer{}
}

// droppedCRDs are those CRDs of a release of which its new manifest has neither the CRD nor an object.
func (g *Guard) droppedCRDs(release model.Owner, contents helm.Contents) []types.UID {
	listed := slices.Concat(contents.Deleted, contents.Kept)
	var dropped []types.UID
	for _, crd := range g.Inventory.CRDs.All() {
		isOrUsesCRD := func(object model.ObjectRef) bool {
			return object.GroupKind == crd.GroupKind() || object.GroupKind == model.CRDKind && object.Name == crd.Name
		}
		if crd.Owner.Is(release) && !slices.ContainsFunc(listed, isOrUsesCRD) {
			dropped = append(dropped, crd.UID)
		}
	}
	slices.Sort(dropped)
	return dropped
}

package webhook

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// upgradeReading is how long an upgrade waits for its record to be read.
const upgradeReading = 2 * time.Second

// admitUpgrade sees an install, an upgrade or a rollback start, and clears its way. It never refuses.
func (g *Guard) admitUpgrade(ctx context.Context, r *request) answer {
	stored, err := readRecord(r.Kind.Kind, r.Object.Raw)
	if err != nil || isDryRun(r) {
		return answer{}
	}
	upgrade := holds.Upgrade{Subject: holds.Subject{Release: stored.KeptAs(), User: r.UserInfo.Username, RecordNamespace: stored.Namespace}}
	reading, cancel := context.WithTimeout(ctx, upgradeReading)
	defer cancel()
	if record, contents, err := g.decode(reading, stored); err == nil {
		upgrade.Release, upgrade.Contents = record.ID(), &contents
		upgrade.DroppedUIDs = g.droppedCRDs(record.ID(), contents)
	}
	if len(upgrade.DroppedUIDs) > 0 && !g.userCanDeleteRelease(reading, r, upgrade.Subject) {
		upgrade.DroppedUIDs = nil
	}
	if err := g.holds.Upgrade(ctx, upgrade); err != nil {
		slog.Warn("could not clear the way for an upgrade", "release", upgrade.Release.String(), "error", err)
	}
	return answer{}
}

// droppedCRDs are those CRDs of a release of which its new manifest has neither the CRD nor an object.
func (g *Guard) droppedCRDs(id release.ID, contents release.Contents) []types.UID {
	listed := slices.Concat(contents.Deleted, contents.Kept)
	var dropped []types.UID
	for _, crd := range g.Inventory.CRDs.All() {
		if crd.Release == id && !slices.ContainsFunc(listed, func(object release.Object) bool {
			return object.GroupKind == crd.GroupKind() || object.GroupKind == release.CRDKind && object.Name == crd.Name
		}) {
			dropped = append(dropped, crd.UID)
		}
	}
	slices.Sort(dropped)
	return dropped
}

package guard

import (
	"context"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// admitDelete sees the deletion of an object of a guarded release. It refuses only under a hold.
func (g *Guard) admitDelete(ctx context.Context, r *webhook.Request) webhook.Answer {
	deletion, err := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	return g.followHelm(ctx, deletion)
}

// followHelm refuses a delete under a hold, and renews the pass of one that an allowed uninstall sends.
func (g *Guard) followHelm(ctx context.Context, deletion *helmRequest) webhook.Answer {
	answer := g.refuseIfHeld(ctx, deletion)
	if !answer.Refused() && !deletion.dryRun {
		g.Holds.RenewPass(ctx, deletion.entries, holds.Subject{Release: helm.OwnerOf(deletion.Object), User: deletion.User})
	}
	return answer
}

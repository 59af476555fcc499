package guard

import (
	"context"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// admitDelete sees the deletion of an object of a guarded release. It refuses only under a hold.
func (g *Guard) admitDelete(ctx context.Context, r *webhook.Request) webhook.Answer {
	request, err := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	return g.followHelm(ctx, request)
}

// followHelm refuses a delete under a hold, and renews the pass of one that an allowed uninstall sends.
func (g *Guard) followHelm(ctx context.Context, request *helmRequest) webhook.Answer {
	answer := g.refuseIfHeld(ctx, request)
	if !answer.Refused() && !request.dryRun {
		g.Holds.RenewPass(ctx, request.entries, holds.Subject{Release: helm.OwnerOf(request.Object), User: request.User})
	}
	return answer
}

// admitCRD sees the deletion of any CRD, and refuses it while the CRD has dependents.
func (g *Guard) admitCRD(ctx context.Context, r *webhook.Request) webhook.Answer {
	request, err := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	if answer := g.followHelm(ctx, request); answer.Refused() {
		return answer
	}
	return g.judgeDeletion(ctx, newDeletion(r, request, byCRDDelete))
}

// admitOwner sees the deletion of a Namespace or another object that would take an operator along. If
// that is itself an object of a release, admitDelete sees the same request and counts it for the hold.
func (g *Guard) admitOwner(by trigger) webhook.Admit {
	return func(ctx context.Context, r *webhook.Request) webhook.Answer {
		request, err := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
		if err != nil {
			return webhook.Refuse(err.Error())
		}
		if hold, held := request.entries.HoldOn(request.Request, time.Now()); held {
			return webhook.Refuse(hold.Reason())
		}
		return g.judgeDeletion(ctx, newDeletion(r, request, by))
	}
}

// admitPart sees the deletion of an operator's workload or, under Argo CD, of what may be a part of one.
// It fails open, so a failure to read the holds refuses nothing here either.
func (g *Guard) admitPart(ctx context.Context, r *webhook.Request) webhook.Answer {
	request, _ := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if request == nil || request.entries.Uninstalls(holds.Subject{Release: helm.OwnerOf(request.Object), User: request.User}) {
		return webhook.Answer{}
	}
	return g.judgeDeletion(ctx, newDeletion(r, request, byPartDelete))
}

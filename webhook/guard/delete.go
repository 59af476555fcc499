package guard

import (
	"context"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// admitDelete sees the deletion of an object of a guarded release. Outside an uninstall it refuses
// only what cannot be undone: a CRD with dependents.
func (g *Guard) admitDelete(ctx context.Context, r *webhook.Request) webhook.Answer {
	deletion, err := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	if answer := g.refuseIfHeld(ctx, deletion); answer.Refused() {
		return answer
	}
	object := deletion.Object
	if !deletion.dryRun {
		g.Holds.RenewPass(ctx, deletion.entries, holds.Subject{Release: helm.OwnerOf(object), User: deletion.User})
	}
	isCRD := r.Resource.Group == kube.CRDResource.Group && r.Resource.Resource == kube.CRDResource.Resource
	if !isCRD || object.GetDeletionTimestamp() != nil || deletion.entries.Allows(deletion.User, object.GetUID()) {
		return webhook.Answer{}
	}
	judge, judging, cancel := g.newJudge(ctx)
	defer cancel()
	v := judge.DeleteCRD(judging, object, deletion.entries.Drops(deletion.User, object.GetUID()))
	answer := g.answer(ctx, r, byCRDDelete, v)
	if answer.Refused() {
		// Helm 3 swallows a refused delete during an upgrade, but prints a warning.
		answer.Warnings = []text.Advice{{Text: names.Product + " kept CRD " + object.GetName() + ": " + v.Summary() + "."}}
	}
	return answer
}

package guard

import (
	"context"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// admitCRD sees the deletion of any CRD, and refuses it while the CRD has dependents.
func (g *Guard) admitCRD(ctx context.Context, r *webhook.Request) webhook.Answer {
	deletion, err := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	if answer := g.followHelm(ctx, deletion); answer.Refused() {
		return answer
	}
	crd := deletion.Object
	if crd.GetDeletionTimestamp() != nil || deletion.entries.Allows(deletion.User, crd.GetUID()) {
		return webhook.Answer{}
	}
	judge, judging, cancel := g.newJudge(ctx, r)
	defer cancel()
	v := judge.DeleteCRD(judging, crd, deletion.entries.Drops(deletion.User, crd.GetUID()))
	answer := g.answer(ctx, r, byCRDDelete, v)
	if answer.Refused() {
		// Helm 3 swallows a refused delete during an upgrade, but prints a warning.
		answer.Warnings = []text.Advice{{Text: names.Product + " kept CRD " + crd.GetName() + ": " + v.Summary() + "."}}
	}
	return answer
}

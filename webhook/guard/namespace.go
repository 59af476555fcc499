package guard

import (
	"context"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// admitNamespace sees the deletion of a Namespace in which an operator runs. If the Namespace is
// itself an object of a release, admitDelete sees the same request and counts it for the hold.
func (g *Guard) admitNamespace(ctx context.Context, r *webhook.Request) webhook.Answer {
	deletion, err := g.readHelmRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	namespace := deletion.Object
	if namespace.GetDeletionTimestamp() != nil || deletion.entries.Allows(deletion.User, namespace.GetUID()) {
		return webhook.Answer{}
	}
	if hold, held := deletion.entries.HoldOn(deletion.Request, time.Now()); held {
		return webhook.Refuse(hold.Reason())
	}
	judge, judging, cancel := g.newJudge(ctx, r)
	defer cancel()
	return g.answer(ctx, r, byNamespaceDelete, judge.DeleteNamespace(judging, namespace))
}

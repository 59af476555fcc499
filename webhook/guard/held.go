package guard

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// helmRequest is a request that may be Helm's, with the entries that were current when it came.
type helmRequest struct {
	holds.Request
	entries holds.Entries
	dryRun  bool
	// verdictBy is the deadline of all that comes before the answer, but for putting a hold in force.
	verdictBy time.Time
}

// readHelmRequest returns an error if it cannot tell whether the request is under a hold. The request
// beside it then has no entries, or is nil.
func (g *Guard) readHelmRequest(ctx context.Context, r *webhook.Request, action holds.Action, raw []byte) (*helmRequest, error) {
	object, err := webhook.MetadataOf(raw)
	if err != nil {
		return nil, err
	}
	request := &helmRequest{
		Request:   holds.Request{Action: action, User: r.UserInfo.Username, Group: r.Kind.Group, Kind: r.Kind.Kind, Object: object},
		dryRun:    webhook.IsDryRun(r),
		verdictBy: time.Now().Add(g.Config.VerdictTimeout.Value()),
	}
	if g.Config.Mode == config.Warn {
		return request, nil
	}
	// A slow read gets all the time there is: a failure here can stop an allowed uninstall halfway.
	ctx, cancel := context.WithDeadline(ctx, request.verdictBy)
	defer cancel()
	request.entries, err = g.Holds.Current(ctx)
	if err != nil {
		return request, errors.New("cannot tell whether an uninstall is on hold: " + kube.Cause(err))
	}
	return request, nil
}

// refuseIfHeld refuses a request under a hold, and counts it. It allows any other.
func (g *Guard) refuseIfHeld(ctx context.Context, r *helmRequest) webhook.Answer {
	hold, held := r.entries.HoldOn(r.Request, time.Now())
	if !held {
		return webhook.Answer{}
	}
	if !r.dryRun {
		g.Holds.Count(ctx, r.Request)
	}
	return webhook.Refuse(hold.Reason())
}

// admitHook sees the creation of a hook of an uninstall. Refusing it stops Helm before the hook can run.
func (g *Guard) admitHook(ctx context.Context, r *webhook.Request) webhook.Answer {
	creation, err := g.readHelmRequest(ctx, r, holds.CreateHook, r.Object.Raw)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	return g.refuseIfHeld(ctx, creation)
}

// admitPurge sees a record deleted, or marked as uninstalled. Helm before 3.10 does so even after a
// refusal. It also sees history pruned, which no failure here may stop.
func (g *Guard) admitPurge(ctx context.Context, r *webhook.Request) webhook.Answer {
	var options metav1.DeleteOptions
	if r.Operation == admissionv1.Delete && json.Unmarshal(r.Options.Raw, &options) == nil && options.PropagationPolicy != nil {
		// kubectl states a policy, and Helm's storage does not.
		return webhook.Answer{}
	}
	purge, err := g.readHelmRequest(ctx, r, holds.PurgeRecord, r.OldObject.Raw)
	if err != nil {
		return webhook.Answer{}
	}
	return g.refuseIfHeld(ctx, purge)
}

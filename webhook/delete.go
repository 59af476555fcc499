package webhook

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// heldRequest is a request that may be Helm's, with the entries that were current when it came.
type heldRequest struct {
	holds.Request
	entries holds.Entries
	dryRun  bool
}

// readHeldRequest returns a refusal if it cannot tell whether the request is under a hold.
func (g *Guard) readHeldRequest(ctx context.Context, r *request, action holds.Action, raw []byte) (*heldRequest, answer) {
	object, err := metadataOf(raw)
	if err != nil {
		return nil, refuse(err.Error())
	}
	read := &heldRequest{Request: holds.Request{Action: action, User: r.UserInfo.Username, Kind: r.Kind.Kind, Object: object}, dryRun: isDryRun(r)}
	if g.Config.Mode == config.Warn {
		return read, answer{}
	}
	if read.entries, err = g.holds.Current(ctx); err != nil {
		return nil, refuse("cannot tell whether an uninstall is on hold: " + observe.Cause(err))
	}
	return read, answer{}
}

// refuseIfHeld refuses a request under a hold, and counts it.
func (g *Guard) refuseIfHeld(ctx context.Context, r *heldRequest) (_ answer, held bool) {
	hold, held := r.entries.HoldOn(r.Request, time.Now())
	if !held {
		return answer{}, false
	}
	if !r.dryRun {
		g.holds.Count(ctx, r.Request)
	}
	return refuse(hold.Reason()), true
}

// admitDelete sees the deletion of an object of a guarded release. Outside an uninstall it refuses
// only what cannot be undone: a CRD with dependents.
func (g *Guard) admitDelete(ctx context.Context, r *request) answer {
	deletion, refusal := g.readHeldRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if deletion == nil {
		return refusal
	}
	if refusal, held := g.refuseIfHeld(ctx, deletion); held {
		return refusal
	}
	object := deletion.Object
	if !deletion.dryRun {
		g.holds.RenewPass(ctx, deletion.entries, holds.Subject{Release: release.Of(object), User: deletion.User})
	}
	isCRD := r.Resource.Group == crds.Resource.Group && r.Resource.Resource == crds.Resource.Resource
	if !isCRD || object.GetDeletionTimestamp() != nil || deletion.entries.Allows(deletion.User, object.GetUID()) {
		return answer{}
	}
	v := g.judge(ctx, func(ctx context.Context, j *verdict.Judge) *verdict.Verdict {
		return j.DeleteCRD(ctx, object, deletion.entries.Drops(deletion.User, object.GetUID()))
	})
	result := g.answerRemoval(ctx, r, "delete-crd", v)
	if result.refusal != "" {
		// Helm 3 swallows a refused delete during an upgrade, but prints a warning.
		result.warnings = []text.Advice{{Text: names.Product + " kept CRD " + object.GetName() + ": " + v.Summary() + "."}}
	}
	return result
}

// admitNamespace sees the deletion of a Namespace that holds a guarded release. If the Namespace is
// itself an object of a release, admitDelete sees the same request and enforces the hold.
func (g *Guard) admitNamespace(ctx context.Context, r *request) answer {
	deletion, refusal := g.readHeldRequest(ctx, r, holds.DeleteObject, r.OldObject.Raw)
	if deletion == nil {
		return refusal
	}
	namespace := deletion.Object
	if namespace.GetDeletionTimestamp() != nil || deletion.entries.Allows(deletion.User, namespace.GetUID()) {
		return answer{}
	}
	if hold, held := deletion.entries.HoldOn(deletion.Request, time.Now()); held {
		return refuse(hold.Reason())
	}
	v := g.judge(ctx, func(ctx context.Context, j *verdict.Judge) *verdict.Verdict { return j.DeleteNamespace(ctx, namespace) })
	return g.answerRemoval(ctx, r, "delete-namespace", v)
}

func (g *Guard) answerRemoval(ctx context.Context, r *request, action string, v *verdict.Verdict) answer {
	g.report(r, action, v)
	switch {
	case !v.Refused():
		return answer{warnings: v.Idle()}
	case g.Config.Mode == config.Warn:
		return g.wouldRefuse(ctx, r, v)
	}
	return answer{refusal: names.Product + " refused to " + v.Action + ".\n" + strings.Join(text.Lines(v.Explain(g.mayList(ctx, r))), "\n")}
}

// admitHook sees the creation of a hook of an uninstall. Refusing it stops Helm before the hook can run.
func (g *Guard) admitHook(ctx context.Context, r *request) answer {
	creation, refusal := g.readHeldRequest(ctx, r, holds.CreateHook, r.Object.Raw)
	if creation != nil {
		refusal, _ = g.refuseIfHeld(ctx, creation)
	}
	return refusal
}

// admitPurge sees a record deleted, or marked as uninstalled. Helm before 3.10 does so even after a
// refusal. It also sees history pruned, which no failure here may stop.
func (g *Guard) admitPurge(ctx context.Context, r *request) answer {
	var options metav1.DeleteOptions
	if r.Operation == admissionv1.Delete && json.Unmarshal(r.Options.Raw, &options) == nil && options.PropagationPolicy != nil {
		// kubectl states a policy, and Helm's storage does not.
		return answer{}
	}
	purge, _ := g.readHeldRequest(ctx, r, holds.PurgeRecord, r.OldObject.Raw)
	if purge == nil {
		return answer{}
	}
	refusal, _ := g.refuseIfHeld(ctx, purge)
	return refusal
}

package guard

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/holds"
)

// warningTimeout is how long a person's deletion of a workload waits for its warning.
const warningTimeout = 3 * time.Second

// deletion is a DELETE that the guard judges.
type deletion struct {
	pipeline.Deletion
	request   *webhook.Request
	by        trigger
	entries   holds.Entries
	verdictBy time.Time
}

func newDeletion(r *webhook.Request, request *helmRequest, by trigger) deletion {
	var options metav1.DeleteOptions
	_ = json.Unmarshal(r.Options.Raw, &options) // Without options, what the object owns goes too.
	orphans := slices.Contains(request.Object.GetFinalizers(), metav1.FinalizerOrphanDependents)
	if options.PropagationPolicy != nil {
		orphans = *options.PropagationPolicy == metav1.DeletePropagationOrphan
	}
	return deletion{request: r, by: by, entries: request.entries, verdictBy: request.verdictBy, Deletion: pipeline.Deletion{
		Node:    owner.NodeOf(schema.GroupKind{Group: r.Kind.Group, Kind: r.Kind.Kind}, request.Object),
		User:    request.User,
		Orphans: ptr.Deref(options.OrphanDependents, orphans), //nolint:staticcheck // Old clients still send it.
		Dropped: request.entries.Drops(request.User, request.Object.GetUID()),

		LooksLikePrune: argocd.LooksLikePrune(request.Object, options),
	}}
}

// judgeDeletion answers a DELETE. A refusal keeps the operator's other parts too, and an allowed deletion
// is not refused halfway.
func (g *Guard) judgeDeletion(ctx context.Context, d deletion) webhook.Answer {
	if d.Deleting {
		return webhook.Answer{}
	}
	// A CRD in a cascade is judged again, on the cascade's terms: objects may have arrived since.
	if d.GroupKind == model.CRDKind && d.AllowDelete == "" {
		d.AllowDelete = d.entries.Inherited(d.User, []types.UID{d.UID})
	}
	pass, passed := d.entries.PassFor(d.User, d.UID)
	if passed && d.GroupKind == model.CRDKind {
		return g.underPass(ctx, d, pass)
	}
	if passed || d.GroupKind != model.CRDKind && d.entries.Cascades(d.User, d.UID) {
		g.lift(ctx, d, slices.Concat(d.entries.PartsHolds(d.User, d.ObjectRef)))
		return webhook.Answer{}
	}
	return g.giveVerdict(ctx, d)
}

// giveVerdict judges a DELETE that no earlier verdict covers, and saves, passes or holds what it takes along.
func (g *Guard) giveVerdict(ctx context.Context, d deletion) webhook.Answer {
	timeout := time.Until(d.verdictBy)
	if d.by == byPartDelete && !d.ByServiceAccount() {
		timeout = min(timeout, warningTimeout)
	}
	judging, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	verdictBy, _ := judging.Deadline()
	judge := g.newJudge(judging, d.request)
	var v *verdict.Verdict
	if d.by == byPartDelete {
		v = judge.DeletePart(judging, d.Deletion)
	} else {
		v = judge.Delete(judging, d.Deletion)
	}
	if g.Config.Mode == config.Warn {
		g.save(judging, d.request, v)
		return g.answer(ctx, d.request, d.by, v)
	}

	if !v.Refused() {
		if hold, held := g.stillHeld(judging, judge, d, v); held {
			return g.refuseUnder(ctx, d, hold, verdictBy)
		}
		g.save(judging, d.request, v)
	}
	if !v.Refused() {
		g.letCarryOut(ctx, d, v, verdictBy)
	}
	var caveat []text.Advice
	if v.Refused() {
		caveat = g.holdParts(ctx, d, v, verdictBy)
	}
	answer := g.answer(ctx, d.request, d.by, v)
	answer.Warnings = append(answer.Warnings, caveat...)
	return answer
}

// letCarryOut passes all that an allowed deletion takes along. If it cannot, it refuses the deletion whole.
func (g *Guard) letCarryOut(ctx context.Context, d deletion, v *verdict.Verdict, verdictBy time.Time) {
	if d.by == byPartDelete || webhook.IsDryRun(d.request) {
		return
	}
	// What is in a Namespace is deleted by its controller, which is never judged.
	isJudgedLater := func(node model.Node) bool {
		return node.UID != d.UID && (d.GroupKind != model.NamespaceKind || node.Namespace != d.Name)
	}
	if !slices.ContainsFunc(v.Sorted(), isJudgedLater) {
		return
	}
	if err := g.Holds.Cascade(ctx, cascadeOf(d.User, d.ObjectRef, v), verdictBy.Add(holds.Timeout/2)); err != nil {
		v.Fail(verdict.CannotPass, kube.Unobserved(err))
	}
}

// cascadeOf leaves the target itself out. Another webhook may yet refuse its deletion, and the next is
// judged anew.
func cascadeOf(user string, target model.ObjectRef, v *verdict.Verdict) holds.Cascade {
	cascade := holds.Cascade{User: user, Target: target}
	cascade.UIDs = slices.DeleteFunc(v.UIDs(), func(uid types.UID) bool { return uid == v.Nodes[target].UID })
	if model.AcceptedBy(v.Override.Value) != 0 {
		cascade.Override = v.Override.Value
	}
	return cascade
}

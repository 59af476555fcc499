package guard

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

func kindOf(review *webhook.Request) schema.GroupKind {
	return schema.GroupKind{Group: review.Kind.Group, Kind: review.Kind.Kind}
}

// readDeletion fills a request in from the review of a DELETE, and returns what the judge needs of that.
func readDeletion(review *webhook.Request, into *removal.Request) (pipeline.Deletion, error) {
	object, err := webhook.MetadataOf(review.OldObject.Raw)
	if err != nil {
		return pipeline.Deletion{}, err
	}
	var options metav1.DeleteOptions
	_ = json.Unmarshal(review.Options.Raw, &options) // Without options, what the object owns goes too.
	into.Operation = removal.Delete
	into.Object = owner.NodeOf(kindOf(review), object)
	into.Now = ptr.Deref(options.GracePeriodSeconds, 0) == removal.GraceOfNow
	into.StatesPropagation = options.PropagationPolicy != nil
	into.LooksLikePrune = argocd.LooksLikePrune(object, options)

	orphans := slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents)
	if options.PropagationPolicy != nil {
		orphans = *options.PropagationPolicy == metav1.DeletePropagationOrphan
	}
	return pipeline.Deletion{
		Node: into.Object, User: into.User, ResourceVersion: object.ResourceVersion, LooksLikePrune: into.LooksLikePrune,
		Orphans: ptr.Deref(options.OrphanDependents, orphans), //nolint:staticcheck // Old clients still send it.
	}, nil
}

// admitDeletion sees the deletion of a CRD, an operator's Namespace, an owner, or what may be a part of an operator.
func (g *Guard) admitDeletion(by trigger) webhook.Admit {
	return func(ctx context.Context, review *webhook.Request) webhook.Answer {
		c, ctx, cancel := g.newCall(ctx, review, by)
		defer cancel()
		deletion, err := readDeletion(review, &c.Request)
		if err != nil {
			return webhook.Refuse(err.Error())
		}
		if deletion.Deleting {
			return webhook.Answer{}
		}
		c.AsPart = by == byPartDelete
		if c.AsPart && !model.IsServiceAccount(c.User) {
			// A person who deletes a workload is only warned, which is not worth a long wait.
			c.budget.JudgeBy = slices.MinFunc([]time.Time{c.budget.JudgeBy, c.budget.HoldAt}, time.Time.Compare)
		}
		c.judge = func(ctx context.Context, judge *pipeline.Judge) *verdict.Verdict {
			if c.AsPart {
				return judge.DeletePart(ctx, deletion)
			}
			return judge.Delete(ctx, deletion)
		}
		return g.decide(ctx, c)
	}
}

// admitUnlessHeld sees the deletion of a guarded release's object, and the creation of a delete hook. These webhooks are
// there to fail closed in an outage, and for a hold that is not in the admission policy yet. Helm sends hundreds of such
// requests at once, so one that no known hold refuses costs no API call.
func (g *Guard) admitUnlessHeld(ctx context.Context, review *webhook.Request) webhook.Answer {
	c, ctx, cancel := g.newCall(ctx, review, "")
	defer cancel()
	if c.WarnOnly || review.Operation == admissionv1.Update || !g.Memory.Watched().Binds(c.User) {
		return webhook.Answer{}
	}
	if err := readHeldRequest(review, &c.Request); err != nil {
		return webhook.Refuse(err.Error())
	}
	if _, held := g.Memory.Watched().HoldOn(c.Request); !held {
		return webhook.Answer{}
	}
	// Another replica may have lifted the hold a moment ago. If the read fails, the entries have what only
	// the webhooks can still refuse.
	entries, _ := g.Memory.Read(ctx)
	if hold, held := entries.HoldOn(c.Request); held {
		return webhook.Refuse(hold.Reason())
	}
	return webhook.Answer{}
}

func readHeldRequest(review *webhook.Request, into *removal.Request) error {
	if review.Operation == admissionv1.Delete {
		_, err := readDeletion(review, into)
		return err
	}
	hook, err := webhook.MetadataOf(review.Object.Raw)
	if err != nil {
		return err
	}
	into.Operation = removal.CreateHook
	into.Object = owner.NodeOf(kindOf(review), hook)
	into.GenerateName = hook.GenerateName
	return nil
}

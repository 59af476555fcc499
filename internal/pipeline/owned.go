package pipeline

import (
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// sharedOwned lets the searches of several kinds show their objects at once.
type sharedOwned struct {
	*impact.Owned

	mu sync.Mutex
}

func (o *sharedOwned) See(crd *model.CRD, effect impact.Effect) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.Owned.See(crd, effect)
}

func (o *sharedOwned) SeeUnlisted() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.Owned.SeeUnlisted()
}

// searchWithOwned searches the affected kinds and then, if that erases objects and refuses nothing, the kinds in which those
// may own others. A search is repeated only when some object turns out to go with its owner.
func (j *Judge) searchWithOwned(ctx context.Context, r *model.Removal, affected []impact.AffectedCRD, in impact.Cluster) *verdict.Verdict {
	erases := func(crd impact.AffectedCRD) bool { return verdict.Erases(*r, crd) }
	owned := &sharedOwned{Owned: impact.NewOwned(&r.Change, in, affected, erases)}
	v := j.searchAll(ctx, *r, affected, owned)
	if owned.Resolve() {
		v = j.searchAll(ctx, *r, affected, nil)
	}
	if v.Harmful() || !owned.ErasesSome() || j.Terms.Begun {
		return v
	}

	surroundings := in.Surroundings(&r.Change, r.Subject.ObjectRef, affected)
	others, failure := j.searchOthers(ctx, r, surroundings, in, affected, owned)
	if owned.Resolve() {
		others = slices.DeleteFunc(others, func(other impact.AffectedCRD) bool { return other.Possible() == 0 })
		v = j.searchAll(ctx, *r, slices.Concat(affected, others), nil)
	}
	v.Groups, v.OwnedNamespaces = surroundings.Groups, owned.Namespaces()
	if failure != nil {
		v.Fail(verdict.UnknownImpact, *failure)
	}
	return v
}

// searchOthers shows owned the objects of the kinds that are not affected, as far as this judge looks, and returns those kinds.
func (j *Judge) searchOthers(ctx context.Context, r *model.Removal, surroundings impact.Surroundings, in impact.Cluster,
	affected []impact.AffectedCRD, owned *sharedOwned,
) (others []impact.AffectedCRD, failure *model.Fact) {
	var namespaces []string
	going := owned.Namespaces().UnsortedList()
	for _, crd := range in.Others(affected) {
		other := in.Bystander(crd, &r.Change)
		namespace := metav1.NamespaceAll
		switch {
		case surroundings.Has(crd):
		case crd.Namespaced && len(going) == 1 && !j.LooksEverywhere:
			namespace = going[0]
		case crd.Namespaced && len(going) > 0:
		case j.LooksEverywhere:
			other.Unguarded = true
		default:
			continue
		}
		others, namespaces = append(others, other), append(namespaces, namespace)
	}
	failures := make([]error, len(others))
	workqueue.ParallelizeUntil(context.Background(), kindsAtOnce, len(others), func(i int) {
		see := func(object model.Object) { owned.See(others[i].CRD, others[i].Evaluate(object)) }
		failures[i] = j.inTurn(ctx, func() error {
			_, err := j.reader.EachObject(ctx, others[i].CRD, namespaces[i], see, func() bool { return false })
			return err
		})
	})
	if i := slices.IndexFunc(failures, func(err error) bool { return err != nil }); i >= 0 {
		// Anyone may be told the reason, and the API server's message can name an object.
		failure = new(kube.Unobserved(failures[i]))
		failure.Reason = fmt.Sprintf("listing %s, which the erased objects may own: %s", others[i].CRD.Name, failure.PublicReason)
	}
	return others, failure
}

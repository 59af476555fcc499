package cli

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// keptChildren returns those that a root owns directly, and that are to outlive it.
func keptChildren(roots cluster.Roots, children []target, going sets.Set[types.UID]) []target {
	return slices.DeleteFunc(slices.Clone(children), func(child target) bool {
		return !slices.ContainsFunc(child.saved.GetOwnerReferences(), roots.Has) || going.Has(child.saved.GetUID())
	})
}

// detach takes the roots out of the owner references of their children, so that the garbage collector
// leaves those. It returns why some roots must stay.
func (r *rescue) detach(ctx context.Context, roots cluster.Roots, direct []target) map[types.UID]error {
	blocked := map[types.UID]error{}
	var mu sync.Mutex
	perObject(ctx, "Detaching", len(direct), func(i int) {
		child := direct[i]
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := child.InOriginalVersion(child.saved).Get(ctx, child.saved.GetName(), metav1.GetOptions{})
			if err != nil || live.GetUID() != child.saved.GetUID() {
				return err
			}
			return whileWebhooksLinger(func() error {
				return setOwners(ctx, child.InOriginalVersion(live), live, slices.DeleteFunc(live.GetOwnerReferences(), roots.Has))
			})
		})
		if err == nil || apierrors.IsNotFound(err) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, owner := range child.saved.GetOwnerReferences() {
			blocked[owner.UID] = fmt.Errorf("it stays, because %s could not be detached from it: %w", ref(child.saved), err)
		}
	})
	r.warnOfPruning(direct)
	return blocked
}

// reattach gives some detached children back to the owners that the rescue was to delete, and that live on. An owner that
// is being deleted gets none back, since it would take them along.
func (r *rescue) reattach(ctx context.Context, detached []target) {
	if len(detached) == 0 {
		return
	}
	living := r.livingTargets(ctx, detached)
	for _, child := range detached {
		owners := slices.DeleteFunc(slices.Clone(child.saved.GetOwnerReferences()), func(owner metav1.OwnerReference) bool { return !living.Has(owner.UID) })
		if len(owners) == 0 {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := child.InOriginalVersion(child.saved).Get(ctx, child.saved.GetName(), metav1.GetOptions{})
			if err != nil || live.GetUID() != child.saved.GetUID() {
				return err
			}
			if attached, changed := withOwners(live.GetOwnerReferences(), owners); changed {
				return setOwners(ctx, child.InOriginalVersion(live), live, attached)
			}
			return nil
		})
		if kube.IgnoreNotFound(err) != nil {
			r.record(ref(child.saved), fmt.Errorf("it stays detached from its owner, until the backup is restored: %w", err))
		}
	}
}

// livingTargets returns those owners of some children that were to be deleted, and are seen not to be.
func (r *rescue) livingTargets(ctx context.Context, children []target) sets.Set[types.UID] {
	owners := sets.New[types.UID]()
	for _, child := range children {
		for _, owner := range child.saved.GetOwnerReferences() {
			owners.Insert(owner.UID)
		}
	}
	done := sets.New(r.outcome.Done...)
	living := sets.New[types.UID]()
	for _, kind := range r.kinds {
		for _, t := range kind.targets {
			if uid := t.saved.GetUID(); owners.Has(uid) && kind.steps[uid].deletes && !done.Has(ref(t.saved)) {
				if live, err := t.Read(ctx, t.ResourceOf(t.saved), t.saved.GetNamespace(), t.saved.GetName()); err == nil && live.UID == uid && !kind.goes(live) {
					living.Insert(uid)
				}
			}
		}
	}
	return living
}

// warnOfPruning names detached children that Argo CD may now take for its own. It prunes no object that
// has an owner.
func (r *rescue) warnOfPruning(detached []target) {
	if r.crdNamed("applications.argoproj.io") == nil {
		return
	}
	var tracked []string
	for _, child := range detached {
		if isTracked(child.saved.Open()) {
			tracked = append(tracked, ref(child.saved))
		}
	}
	if len(tracked) > 0 {
		r.wrap(yellow, "Warning: ", "", "Argo CD may prune these, now that they have no owner: "+text.Few(tracked)+
			". To prevent that, annotate them with argocd.argoproj.io/sync-options=Prune=false.")
	}
}

func isTracked(object *objects.Packed) bool {
	return object.GetLabels()["app.kubernetes.io/instance"] != "" || object.GetAnnotations()["argocd.argoproj.io/tracking-id"] != ""
}

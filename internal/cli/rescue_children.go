package cli

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// keeps reports whether a child outlives its owner. In a Terminating Namespace nothing can.
func (r *rescue) keeps(namespace string, deleting bool) bool {
	return !r.cascade && !deleting && !r.namespaceGoes(namespace)
}

// planChildren says what becomes of the children, and returns those that go.
func (r *rescue) planChildren(children []cluster.Child) (going []cluster.Child) {
	var kept []cluster.Child
	for _, child := range children {
		if r.keeps(child.Namespace, child.Deleting) {
			kept = append(kept, child)
		} else {
			going = append(going, child)
		}
	}
	if len(kept) > 0 {
		r.plan("Save what they own, and detach it so that it stays: %s. A restore attaches it again.", describe(kept))
	}
	switch {
	case len(going) == 0:
	case r.cascade:
		r.plan("Save what they own, which Kubernetes then deletes: %s.", describe(going))
	default:
		r.plan("Save what they own that cannot be kept, because it or its Namespace is being deleted: %s.", describe(going))
	}
	return going
}

// detach takes the roots out of the owner references of their children, so that the garbage collector
// leaves those. It returns why some roots must stay.
func (r *rescue) detach(ctx context.Context, roots cluster.Roots, children []target) map[types.UID]error {
	isRoot := func(owner metav1.OwnerReference) bool {
		_, found := roots[owner.UID]
		return found
	}
	direct := slices.DeleteFunc(slices.Clone(children), func(child target) bool {
		return !slices.ContainsFunc(child.saved.GetOwnerReferences(), isRoot) || !r.keeps(child.saved.GetNamespace(), child.saved.GetDeletionTimestamp() != nil)
	})
	blocked := map[types.UID]error{}
	var mu sync.Mutex
	inParallel(ctx, len(direct), func(i int) {
		child := direct[i]
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := child.InOriginalVersion(child.saved).Get(ctx, child.saved.GetName(), metav1.GetOptions{})
			if err != nil || live.GetUID() != child.saved.GetUID() {
				return err
			}
			return whileWebhooksLinger(func() error {
				return setOwners(ctx, child.InOriginalVersion(live), live, slices.DeleteFunc(live.GetOwnerReferences(), isRoot))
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

// warnOfPruning names detached children that Argo CD may now take for its own. It prunes no object that
// has an owner.
func (r *rescue) warnOfPruning(detached []target) {
	if !slices.ContainsFunc(r.crds, func(crd *model.CRD) bool { return crd.Name == "applications.argoproj.io" }) {
		return
	}
	var tracked []string
	for _, child := range detached {
		if isTracked(child.saved) {
			tracked = append(tracked, ref(child.saved))
		}
	}
	if len(tracked) > 0 {
		r.wrap(yellow, "Warning: ", "", "Argo CD may prune these, now that they have no owner: "+text.Few(tracked)+
			". To prevent that, annotate them with argocd.argoproj.io/sync-options=Prune=false.")
	}
}

func isTracked(object *objects.Object) bool {
	return object.GetLabels()["app.kubernetes.io/instance"] != "" || object.GetAnnotations()["argocd.argoproj.io/tracking-id"] != ""
}

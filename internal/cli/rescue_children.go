package cli

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// goingChildren returns those that do not outlive their owners. In a Terminating Namespace nothing can.
func (r *rescue) goingChildren(removed *removalSet) sets.Set[types.UID] {
	builtIn := sets.New[types.UID]()
	for _, kind := range r.kinds {
		for uid := range kind.steps {
			if kind.crd.BuiltIn {
				builtIn.Insert(uid)
			}
		}
	}
	going := sets.New[types.UID]()
	byOwner := map[types.UID][]types.UID{}
	for _, child := range removed.children {
		// Nobody who deletes a Deployment means to keep its ReplicaSets.
		isMachinery := remadeKinds.Has(child.Kind.GroupKind) && builtIn.HasAny(child.Owners...)
		if r.cascade || child.Deleting || r.namespaceGoes(child.Namespace) || isMachinery {
			going.Insert(child.UID)
		}
		for _, owner := range child.Owners {
			byOwner[owner] = append(byOwner[owner], child.UID)
		}
	}
	return going.Insert(impact.Descendants(going, byOwner)...)
}

// planChildren says what becomes of the children, and returns those that go.
func (r *rescue) planChildren(removed *removalSet) (going []cluster.Child) {
	goes := r.goingChildren(removed)
	var kept []cluster.Child
	for _, child := range removed.children {
		if goes.Has(child.UID) {
			going = append(going, child)
		} else {
			kept = append(kept, child)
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
		r.plan("Save what they own that cannot be kept, and goes with them: %s.", describe(going))
	}
	return going
}

// claimsLetGo returns the volume claims whose own deletion may be waiting for what the rescue clears: those that it
// frees, those in the namespace of a pod that it frees, and all in the Namespaces that it clears.
func (r *rescue) claimsLetGo(ctx context.Context) ([]cluster.Child, error) {
	namespaces := sets.New(r.sweep.namespaces...)
	freed := sets.New[types.UID]()
	besidePods := sets.New[string]()
	for _, kind := range r.kinds {
		for _, t := range kind.targets {
			switch letsGo := kind.steps[t.saved.GetUID()].letsGo; {
			case letsGo && kind.crd.GroupKind() == model.ClaimKind:
				freed.Insert(t.saved.GetUID())
				namespaces.Insert(t.saved.GetNamespace())
			case letsGo && kind.crd.GroupKind() == model.PodKind:
				besidePods.Insert(t.saved.GetNamespace())
			}
		}
	}
	var claims []cluster.Child
	kind := cluster.Kind{GroupKind: model.ClaimKind, Resource: corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")}
	for _, namespace := range sets.List(namespaces.Union(besidePods)) {
		err := r.clients.MetadataOf(kind.Resource, namespace).Each(ctx, func(claim *metav1.PartialObjectMetadata) {
			if freed.Has(claim.UID) || r.namespaceGoes(namespace) || besidePods.Has(namespace) && claim.DeletionTimestamp != nil {
				claims = append(claims, cluster.Child{Kind: kind, Namespace: namespace, Name: claim.Name, UID: claim.UID})
			}
		})
		if err != nil && !r.ignoreUnobserved {
			return nil, fmt.Errorf("listing the volume claims that would go: %w", err)
		}
	}
	return claims, nil
}

// detach takes the roots out of the owner references of their children, so that the garbage collector
// leaves those. It returns why some roots must stay.
func (r *rescue) detach(ctx context.Context, roots cluster.Roots, children []target, going sets.Set[types.UID]) map[types.UID]error {
	isRoot := func(owner metav1.OwnerReference) bool {
		_, found := roots[owner.UID]
		return found
	}
	direct := slices.DeleteFunc(slices.Clone(children), func(child target) bool {
		return !slices.ContainsFunc(child.saved.GetOwnerReferences(), isRoot) || going.Has(child.saved.GetUID())
	})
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

// awaitChildren leaves the garbage collector's finalizers on the objects whose children are still to go.
func (k *kindRescue) awaitChildren(children []cluster.Child, going sets.Set[types.UID]) {
	for _, child := range children {
		for _, owner := range child.Owners {
			if planned, found := k.steps[owner]; found && going.Has(child.UID) {
				waiting := *planned
				waiting.collectors = nil
				k.steps[owner] = &waiting
			}
		}
	}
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

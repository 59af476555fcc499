package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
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
	var lost []types.UID
	for _, child := range removed.children {
		// Nobody who deletes a Deployment means to keep its ReplicaSets.
		isMachinery := remadeKinds.Has(child.Kind.GroupKind) && builtIn.HasAny(child.Owners...)
		if child.Goes && (r.cascade || isMachinery) || child.Deleting || r.namespaceGoes(child.Namespace) {
			lost = append(lost, child.UID)
		}
	}
	going := sets.New(lost...)
	if len(lost) > 0 {
		for _, object := range removed.graph.Along(lost, nil) {
			going.Insert(object.UID)
		}
	}
	return going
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

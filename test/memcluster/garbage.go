package memcluster

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// located is an object with the kind through which a controller reaches it.
type located struct {
	*record
	kind kind
}

func (l located) awaits(finalizer string) bool {
	return l.GetDeletionTimestamp() != nil && slices.Contains(l.GetFinalizers(), finalizer)
}

// ownership is the garbage collector's graph at one revision.
type ownership struct {
	objects    []located
	byUID      map[types.UID]located
	dependents map[types.UID][]located
	served     map[schema.GroupKind]bool
}

func (c *Cluster) readOwnership() ownership {
	graph := ownership{byUID: map[types.UID]located{}, dependents: map[types.UID][]located{}, served: map[schema.GroupKind]bool{}}
	revision := c.store.revision()
	for _, k := range c.distinctKinds() {
		graph.served[k.gvk().GroupKind()] = true
		for _, stored := range c.store.listBefore(k.resource.GroupResource(), func(w *write) bool { return w.revision > revision }) {
			object := located{record: stored, kind: k}
			graph.objects = append(graph.objects, object)
			graph.byUID[object.GetUID()] = object
			for _, owner := range object.GetOwnerReferences() {
				graph.dependents[owner.UID] = append(graph.dependents[owner.UID], object)
			}
		}
	}
	// The collector remembers an owner that it saw deleted, even if the owner's CRD has gone since.
	for _, deleted := range c.store.deletedKinds() {
		graph.served[deleted] = true
	}
	return graph
}

// collectGarbage deletes the objects whose owners are gone, and carries out foreground and orphaning deletions.
func (c *Cluster) collectGarbage(ctx context.Context) error {
	graph := c.readOwnership()
	var failures error
	for _, object := range graph.objects {
		switch {
		case object.awaits(metav1.FinalizerOrphanDependents):
			failures = errors.Join(failures, c.orphanDependents(ctx, graph, object))
		case object.awaits(metav1.FinalizerDeleteDependents) && !graph.isBlocked(object):
			failures = errors.Join(failures, c.dropFinalizer(ctx, object, metav1.FinalizerDeleteDependents))
		case object.GetDeletionTimestamp() == nil:
			failures = errors.Join(failures, c.collect(ctx, graph, object))
		}
	}
	return failures
}

// isBlocked reports whether a foreground deletion still has a dependent to delete, or to wait for.
func (o ownership) isBlocked(owner located) bool {
	return slices.ContainsFunc(o.dependents[owner.GetUID()], func(dependent located) bool {
		return dependent.GetDeletionTimestamp() == nil || slices.ContainsFunc(dependent.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
			return reference.UID == owner.GetUID() && ptr.Deref(reference.BlockOwnerDeletion, false)
		})
	})
}

// collect deletes an object that has no owner left, or drops its references to the owners that went.
func (c *Cluster) collect(ctx context.Context, graph ownership, object located) error {
	references := object.GetOwnerReferences()
	policy := metav1.DeletePropagationBackground
	solid := slices.DeleteFunc(slices.Clone(references), func(reference metav1.OwnerReference) bool {
		owner, exists := graph.byUID[reference.UID]
		if !exists {
			// An owner of a kind that is not served cannot be looked up, so it is not taken for gone.
			return graph.served[schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()]
		}
		isWaiting := owner.awaits(metav1.FinalizerDeleteDependents)
		if isWaiting && len(graph.dependents[object.GetUID()]) > 0 {
			policy = metav1.DeletePropagationForeground
		}
		return isWaiting
	})
	switch {
	case len(solid) == len(references):
		return nil
	case len(solid) > 0:
		return c.patchMetadata(ctx, GarbageCollector, object, "ownerReferences", solid)
	}
	return c.send(ctx, GarbageCollector, Request{
		Verb: "delete", Resource: object.kind.resource, Namespace: object.GetNamespace(), Name: object.GetName(),
		DeleteOptions: metav1.DeleteOptions{
			PropagationPolicy: &policy,
			Preconditions:     &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())},
		},
	})
}

func (c *Cluster) orphanDependents(ctx context.Context, graph ownership, owner located) error {
	for _, dependent := range graph.dependents[owner.GetUID()] {
		others := slices.DeleteFunc(dependent.GetOwnerReferences(), func(reference metav1.OwnerReference) bool { return reference.UID == owner.GetUID() })
		if err := c.patchMetadata(ctx, GarbageCollector, dependent, "ownerReferences", others); err != nil {
			return err
		}
	}
	return c.dropFinalizer(ctx, owner, metav1.FinalizerOrphanDependents)
}

func (c *Cluster) dropFinalizer(ctx context.Context, object located, finalizer string) error {
	others := slices.DeleteFunc(object.GetFinalizers(), func(other string) bool { return other == finalizer })
	return c.patchMetadata(ctx, GarbageCollector, object, "finalizers", others)
}

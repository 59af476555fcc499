package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

// remadeKinds are made by a controller as it needs them. Created from a backup, they would run twice.
var remadeKinds = sets.New(
	schema.GroupKind{Kind: "Pod"}, schema.GroupKind{Group: "batch", Kind: "Job"},
	schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}, schema.GroupKind{Group: "apps", Kind: "ControllerRevision"},
	schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"},
)

// isRemade reports whether an object's controller is restored too, and makes such objects again.
func (c *creator) isRemade(object *objects.Object) bool {
	controller := metav1.GetControllerOf(object)
	return remadeKinds.Has(objects.Ref(object).GroupKind) && controller != nil && c.saved.owner(object, *controller) != nil
}

// livingOwners points each owner reference at today's object of that name. It also names the owners
// that have none: with a stale reference the garbage collector would delete the object at once.
func (c *creator) livingOwners(ctx context.Context, object *objects.Object) (living []metav1.OwnerReference, gone []string, err error) {
	for _, reference := range object.GetOwnerReferences() {
		name := strings.ToLower(reference.Kind) + " " + reference.Name
		if _, failed := c.failed.Load(c.saved.owner(object, reference)); failed {
			return nil, nil, fmt.Errorf("its owner, %s, could not be created", name)
		}
		client, err := c.client(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind), object.GetNamespace())
		var owner *objects.Object
		if err == nil {
			owner, err = client.Dynamic.Get(ctx, reference.Name, metav1.GetOptions{})
		}
		switch {
		case meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || err == nil && owner.GetDeletionTimestamp() != nil:
			gone = append(gone, name)
		case err != nil:
			return nil, nil, fmt.Errorf("reading its owner: %w", err)
		default:
			reference.UID = owner.GetUID()
			living = append(living, reference)
		}
	}
	return living, gone, nil
}

// keep handles an object that exists. If it is the very one that was saved, as a child that a rescue has
// kept is, it gets back those of its owners that are restored with it.
func (c *creator) keep(ctx context.Context, client kindClient, saved *objects.Object, owners []metav1.OwnerReference) error {
	owners = slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool { return c.saved.owner(saved, owner) == nil })
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := client.Dynamic.Get(ctx, saved.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if live.GetDeletionTimestamp() != nil {
			return errors.New("an object of this name is still being deleted; run the command again when it is gone")
		}
		attached, changed := withOwners(live.GetOwnerReferences(), owners)
		if live.GetUID() != saved.GetUID() || !changed {
			return skip("it exists already")
		}
		if err := setOwners(ctx, client.Dynamic, live, attached); err != nil {
			return fmt.Errorf("attaching it to its owner: %w", err)
		}
		return skip("it was kept, and is attached to its owner again")
	})
}

// withOwners adds owners to references, in place of those of the same kind and name.
func withOwners(references, owners []metav1.OwnerReference) (_ []metav1.OwnerReference, changed bool) {
	for _, owner := range owners {
		if slices.ContainsFunc(references, func(r metav1.OwnerReference) bool { return r.UID == owner.UID }) {
			continue
		}
		references = slices.DeleteFunc(references, func(r metav1.OwnerReference) bool { return r.Kind == owner.Kind && r.Name == owner.Name })
		references = append(references, owner)
		changed = true
	}
	return references, changed
}

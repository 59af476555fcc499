package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/view"
)

// ownersFirst splits objects into waves, so that an owner exists before what it owns.
func ownersFirst(waiting []*objects.Object) (waves [][]*objects.Object) {
	// No real chain of owners is this long, so what is left then is a cycle.
	const deepest = 16
	for len(waiting) > 0 {
		pending := sets.New[types.UID]()
		for _, object := range waiting {
			pending.Insert(object.GetUID())
		}
		var wave, later []*objects.Object
		for _, object := range waiting {
			if len(waves) < deepest && slices.ContainsFunc(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return pending.Has(o.UID) }) {
				later = append(later, object)
			} else {
				wave = append(wave, object)
			}
		}
		waves, waiting = append(waves, wave), later
	}
	return waves
}

// creator creates saved objects again.
type creator struct {
	*session
	mapper     meta.RESTMapper
	mappings   sync.Map // GroupVersionKind to func() (*meta.RESTMapping, error)
	withStatus bool
}

// client looks a kind up once: each miss makes the mapper fetch all of discovery again.
func (c *creator) client(kind schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, error) {
	lookUp, _ := c.mappings.LoadOrStore(kind, sync.OnceValues(func() (*meta.RESTMapping, error) {
		return c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}))
	mapping, err := lookUp.(func() (*meta.RESTMapping, error))()
	if err != nil {
		return nil, fmt.Errorf("install its CRD first: %w", err)
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.clients.Dynamic.Resource(mapping.Resource), nil
	}
	return c.clients.Dynamic.Resource(mapping.Resource).Namespace(cmp.Or(namespace, c.namespace)), nil
}

func (c *creator) create(ctx context.Context, saved *objects.Object) error {
	// A backup made by another tool during an adoption holds views.
	original, origin, err := objects.Unview(saved, (*view.Object).Origin)
	if err != nil {
		return err
	}
	if origin != nil && origin.TooLarge {
		return errors.New("it is a view without its original, and would be created incomplete")
	}
	client, err := c.client(original.GroupVersionKind(), original.GetNamespace())
	if err != nil {
		return err
	}
	object := &objects.Object{Object: maps.Clone(original.Object)}
	object.Object["metadata"] = map[string]any{"name": original.GetName()}
	object.SetLabels(original.GetLabels())
	object.SetAnnotations(original.GetAnnotations())
	owners, err := c.livingOwners(ctx, original)
	if err != nil {
		return err
	}
	object.SetOwnerReferences(owners)

	// Strict, so that a field which the CRD has dropped since is an error and not a silent loss.
	created, err := client.Create(ctx, object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if apierrors.IsAlreadyExists(err) {
		if live, err := client.Get(ctx, object.GetName(), metav1.GetOptions{}); err == nil && live.GetDeletionTimestamp() != nil {
			return errors.New("an object of this name is still being deleted; run the command again when it is gone")
		}
		return skip("it exists already")
	}
	if err != nil || !c.withStatus || object.Object["status"] == nil {
		return err
	}
	created.Object["status"] = object.Object["status"]
	// Without a status subresource the create has stored the status already.
	if _, err := client.UpdateStatus(ctx, created, metav1.UpdateOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("created, but without its status: %w", err)
	}
	return nil
}

// livingOwners points each owner reference at today's object of that name, and drops those that have
// none. With a stale one the garbage collector would delete the object at once.
func (c *creator) livingOwners(ctx context.Context, object *objects.Object) (living []metav1.OwnerReference, err error) {
	for _, reference := range object.GetOwnerReferences() {
		client, err := c.client(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind), object.GetNamespace())
		var owner *objects.Object
		if err == nil {
			owner, err = client.Get(ctx, reference.Name, metav1.GetOptions{})
		}
		switch {
		case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		case err != nil:
			return nil, fmt.Errorf("reading its owner: %w", err)
		case owner.GetDeletionTimestamp() == nil:
			reference.UID = owner.GetUID()
			living = append(living, reference)
		}
	}
	return living, nil
}

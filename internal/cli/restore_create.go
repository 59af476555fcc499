package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// creator creates saved objects again.
type creator struct {
	*operation
	restoreOptions
	saved  savedObjects
	mapper meta.RESTMapper

	mappings   kube.Memo[schema.GroupVersionKind, *meta.RESTMapping]
	converters kube.Memo[string, *view.Converter]
	// newCRDs are those of this restore, which the mapper may not know yet.
	newCRDs sync.Map // GroupKind to *model.CRD
	// createdCRDs are the names of those that did not exist.
	createdCRDs sync.Map
	failed      sync.Map // *objects.Shelved to true
}

// kindClient reaches the objects of one kind in one namespace.
type kindClient struct {
	Dynamic  dynamic.ResourceInterface
	Resource schema.GroupResource
}

// client returns the client for a kind. It looks each kind up once, because every miss makes the mapper
// fetch all of discovery again.
func (c *creator) client(kind schema.GroupVersionKind, namespace string) (kindClient, error) {
	at := func(resource schema.GroupVersionResource, namespaced bool) kindClient {
		if !namespaced {
			return kindClient{c.clients.Dynamic.Resource(resource), resource.GroupResource()}
		}
		return kindClient{c.clients.Dynamic.Resource(resource).Namespace(cmp.Or(namespace, c.namespace)), resource.GroupResource()}
	}
	if found, ok := c.newCRDs.Load(kind.GroupKind()); ok {
		crd := found.(*model.CRD)
		return at(crd.At(kind.Version), crd.Namespaced), nil
	}
	mapping, err := c.mappings.Get(kind, func() (*meta.RESTMapping, error) { return c.mapper.RESTMapping(kind.GroupKind(), kind.Version) })
	if err != nil {
		return kindClient{}, fmt.Errorf("install its CRD first: %w", err)
	}
	return at(mapping.Resource, mapping.Scope.Name() == meta.RESTScopeNameNamespace), nil
}

// restore creates one object, and records how that went.
func (c *creator) restore(ctx context.Context, saved *objects.Shelved) {
	err := c.create(ctx, saved)
	failed := err != nil && !errors.As(err, new(skip))
	if !failed && objects.Ref(saved).GroupKind == model.CRDKind {
		if waitErr := c.awaitEstablished(ctx, saved.GetName()); waitErr != nil {
			err = waitErr
			failed = true
		}
	}
	if failed {
		c.failed.Store(saved, true)
	}
	c.record(ref(saved), err)
}

func (c *creator) create(ctx context.Context, saved *objects.Shelved) error {
	original, err := c.original(ctx, saved.Open())
	if err != nil {
		return err
	}
	client, err := c.client(original.GroupVersionKind(), original.GetNamespace())
	if err != nil {
		return err
	}
	owners, gone, err := c.livingOwners(ctx, original)
	if err != nil {
		return err
	}
	if c.isRemade(original) {
		if err := c.keep(ctx, client, original, owners); !apierrors.IsNotFound(err) {
			return err
		}
		return skip("its controller makes such objects again")
	}
	object, err := withoutLifeguard(original)
	if err != nil {
		return err
	}
	object.SetOwnerReferences(owners)
	created, err := c.createWithNamespace(ctx, client, object, original.GetNamespace())
	if apierrors.IsAlreadyExists(err) {
		return c.keep(ctx, client, original, owners)
	}
	if err != nil {
		return err
	}
	if len(gone) > 0 {
		c.note(ref(saved), "it was created without its owner "+text.And(gone)+", which no longer exists")
	}
	if objects.Ref(saved).GroupKind == model.CRDKind {
		c.createdCRDs.Store(created.GetName(), true)
	}
	// With their CRD, objects get their status too, or finished jobs would run again.
	if _, withCRD := c.createdCRDs.Load(client.Resource.String()); isDefinition(saved) || !withCRD && !c.withStatus {
		return nil
	}
	return restoreStatus(ctx, client.Dynamic, created, original)
}

// createWithNamespace creates an object. If its CRD was erased too, so may its Namespace have been since.
func (c *creator) createWithNamespace(ctx context.Context, client kindClient, object *objects.Object, namespace string) (*objects.Object, error) {
	created, err := createAs(ctx, client.Dynamic, object)
	if _, withCRD := c.createdCRDs.Load(client.Resource.String()); !withCRD || namespace == "" || !apierrors.IsNotFound(err) {
		return created, err
	}
	_, err = c.clients.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("creating its Namespace: %w", err)
	}
	return createAs(ctx, client.Dynamic, object)
}

// original turns a view, as another tool's backup holds them, into its original.
func (c *creator) original(ctx context.Context, saved *objects.Packed) (*objects.Object, error) {
	object, err := saved.Unpack()
	if err != nil || saved.Annotations[names.Original] == "" {
		return object, err
	}
	packed, original, err := unview(saved)
	if err != nil {
		return nil, err
	}
	converter, err := c.converterFor(ctx, original)
	switch {
	case err != nil:
		return nil, err
	case !c.discardEdits && !objects.IsViewOf(object, original, converter):
		return nil, errEditedView
	case packed.Annotations[names.Original] != "":
		// The original was itself stored as a view.
		return c.original(ctx, packed)
	}
	return original, nil
}

func (c *creator) converterFor(ctx context.Context, object *objects.Object) (*view.Converter, error) {
	client, err := c.client(object.GroupVersionKind(), object.GetNamespace())
	if err != nil {
		return nil, err
	}
	crdName := client.Resource.String()
	return c.converters.Get(crdName, func() (*view.Converter, error) { return c.converter(ctx, crdName) })
}

func restoreStatus(ctx context.Context, client dynamic.ResourceInterface, written, saved *objects.Object) error {
	if saved.Object["status"] == nil {
		return nil
	}
	written.Object["status"] = saved.Object["status"]
	// Without a status subresource the first write has stored the status already.
	if _, err := client.UpdateStatus(ctx, written, metav1.UpdateOptions{}); kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("written, but without its status: %w", err)
	}
	return nil
}

// awaitEstablished waits until the objects of a CRD can be created.
func (c *creator) awaitEstablished(ctx context.Context, name string) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		crd, err := c.reader().CRD(ctx, name)
		if err != nil || !crd.Established {
			return false, err
		}
		c.newCRDs.Store(crd.GroupKind(), crd)
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for it to be established: %w", err)
	}
	return nil
}

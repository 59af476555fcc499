package memcluster

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The users of Kubernetes' own controllers.
const (
	GarbageCollector    = "system:serviceaccount:kube-system:generic-garbage-collector"
	NamespaceController = "system:serviceaccount:kube-system:namespace-controller"
	apiServerUser       = "system:apiserver"
)

// controller is one pass over the whole cluster. It returns the requests that failed.
type controller func(context.Context) error

func (c *Cluster) controllers() []controller {
	return []controller{c.collectGarbage, c.finalizeNamespaces, c.finalizeCRDs}
}

// runController makes a pass after each signal, and after a failure with the back-off of client-go's work queues.
func runController(ctx context.Context, wake <-chan struct{}, pass controller) {
	const firstBackOff, longestBackOff = 5 * time.Millisecond, 1000 * time.Second
	backOff := firstBackOff
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-retry:
		}
		if pass(ctx) == nil {
			retry, backOff = nil, firstBackOff
		} else {
			retry, backOff = time.After(backOff), min(2*backOff, longestBackOff)
		}
	}
}

// Settle returns once the controllers can change nothing more. They also run by themselves, in the background.
func (c *Cluster) Settle() {
	for before := int64(-1); before != c.store.revision(); {
		before = c.store.revision()
		for _, pass := range c.controllers() {
			_ = pass(context.Background()) // A refused request leaves the object for the test to see.
		}
	}
}

// send makes a controller's request. An object that is gone is no failure.
func (c *Cluster) send(ctx context.Context, user string, request Request) error {
	request.User, request.Groups, request.URL = user, groupsOf(user, nil), &url.URL{}
	if err := c.first.exchange(ctx, request).Err; !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// patchMetadata sets one field of an object's metadata, if the object has not changed since it was read.
func (c *Cluster) patchMetadata(ctx context.Context, user string, object located, name string, value any) error {
	return c.send(ctx, user, Request{
		Verb: "patch", Resource: object.kind.resource, Namespace: object.GetNamespace(), Name: object.GetName(),
		contentType: string(types.MergePatchType),
		Body:        mustEncode(map[string]any{"metadata": map[string]any{name: value, "resourceVersion": object.GetResourceVersion()}}),
	})
}

// finalizeNamespaces empties each Namespace that is being deleted, and lets it go once it is empty.
func (c *Cluster) finalizeNamespaces(ctx context.Context) error {
	var failures error
	for _, namespace := range c.store.list(namespaces) {
		if namespace.GetDeletionTimestamp() != nil {
			failures = errors.Join(failures, c.finalizeNamespace(ctx, namespace.GetName()))
		}
	}
	return failures
}

func (c *Cluster) finalizeNamespace(ctx context.Context, name string) error {
	isInside := func(object *record) bool { return object.GetNamespace() == name }
	isLive := func(object *record) bool { return isInside(object) && object.GetDeletionTimestamp() == nil }
	var failures error
	isEmpty := true
	for _, k := range c.distinctKinds() {
		if slices.ContainsFunc(c.store.list(k.resource.GroupResource()), isLive) {
			failures = errors.Join(failures, c.send(ctx, NamespaceController, Request{
				Verb: "deletecollection", Resource: k.resource, Namespace: name,
				DeleteOptions: metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)},
			}))
		}
		isEmpty = isEmpty && !slices.ContainsFunc(c.store.list(k.resource.GroupResource()), isInside)
	}
	if !isEmpty {
		return failures
	}
	return c.send(ctx, NamespaceController, Request{
		Verb: "update", Resource: namespaces.WithVersion("v1"), Subresource: "finalize", Name: name,
		Body: mustEncode(map[string]any{"metadata": map[string]any{"name": name}}),
	})
}

// finalizeCRDs deletes the objects of each CRD that is being deleted, and lets it go once they are gone.
// kube-apiserver does that in its storage, so those deletes reach no admission.
func (c *Cluster) finalizeCRDs(ctx context.Context) error {
	var failures error
	for _, crd := range c.store.list(crds) {
		if crd.GetDeletionTimestamp() == nil || !slices.Contains(crd.GetFinalizers(), apiextensionsv1.CustomResourceCleanupFinalizer) {
			continue
		}
		resource := schema.ParseGroupResource(crd.GetName())
		for _, object := range c.store.list(resource) {
			k := kind{resource: resource.WithVersion(object.GroupVersionKind().Version), name: object.GetKind()}
			op := &operation{Request: Request{User: apiServerUser, Resource: k.resource}, server: c.first, store: c.store, kind: k, skipsAdmission: true}
			failures = errors.Join(failures, op.delete(ctx, object.GetNamespace(), object.GetName()))
		}
		if len(c.store.list(resource)) == 0 {
			released := crd.DeepCopy()
			setFinalizer(released, apiextensionsv1.CustomResourceCleanupFinalizer, false)
			if !isHeld(released) {
				released = nil
			}
			_, err := c.write(apiServerUser, crds, crd, released)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

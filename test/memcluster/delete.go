package memcluster

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"
)

// delete removes an object, or marks it as being deleted if something holds it. A missing object is never admitted.
func (op *operation) delete(ctx context.Context, namespace, name string) error {
	old, err := op.stored(namespace, name)
	if err != nil {
		return err
	}
	if err := checkPreconditions(op.DeleteOptions.Preconditions, old); err != nil {
		return apierrors.NewConflict(op.resource(), name, err)
	}
	if err := op.admit(ctx, admission.Delete, old.in(op.Resource.GroupVersion()), nil); err != nil {
		return err
	}
	marked := op.markDeleted(old.DeepCopy())
	switch {
	case !isHeld(marked):
		return op.commit(old, nil)
	case reflect.DeepEqual(old.Object, marked.Object):
		op.response.body = old.encodeFor(op.Request)
		return nil
	}
	return op.commit(old, marked)
}

func checkPreconditions(wanted *metav1.Preconditions, object *record) error {
	switch {
	case wanted == nil:
		return nil
	case wanted.UID != nil && *wanted.UID != object.GetUID():
		return fmt.Errorf("the UID in the precondition (%s) does not match the UID in record (%s)", *wanted.UID, object.GetUID())
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != object.GetResourceVersion():
		return fmt.Errorf("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s)",
			*wanted.ResourceVersion, object.GetResourceVersion())
	}
	return nil
}

// markDeleted sets the deletion time, and the finalizers that the propagation policy and the kind call for.
func (op *operation) markDeleted(object *unstructured.Unstructured) *unstructured.Unstructured {
	isFirst := object.GetDeletionTimestamp() == nil
	if isFirst {
		object.SetDeletionTimestamp(new(metav1.Now()))
		object.SetDeletionGracePeriodSeconds(new(int64(0)))
		if op.kind.hasGeneration() {
			object.SetGeneration(object.GetGeneration() + 1)
		}
	}
	if op.resource() == crds && isFirst {
		// The first delete of a CRD ignores the propagation policy.
		setFinalizer(object, apiextensionsv1.CustomResourceCleanupFinalizer, true)
		establish(object)
		return object
	}
	if op.resource() == namespaces {
		setNamespacePhase(object)
	}
	if policy := op.DeleteOptions.PropagationPolicy; policy != nil {
		setFinalizer(object, metav1.FinalizerOrphanDependents, *policy == metav1.DeletePropagationOrphan)
		setFinalizer(object, metav1.FinalizerDeleteDependents, *policy == metav1.DeletePropagationForeground)
	}
	return object
}

func setFinalizer(object *unstructured.Unstructured, finalizer string, wanted bool) {
	finalizers := object.GetFinalizers()
	i := slices.Index(finalizers, finalizer)
	switch {
	case wanted && i < 0:
		object.SetFinalizers(append(finalizers, finalizer))
	case !wanted && i >= 0:
		object.SetFinalizers(slices.Delete(finalizers, i, i+1))
	}
}

// isHeld reports whether finalizers keep an object that is being deleted. A Namespace has some in its spec.
func isHeld(object *unstructured.Unstructured) bool {
	if object.GetAPIVersion() == "v1" && object.GetKind() == "Namespace" {
		if inSpec, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "finalizers"); len(inSpec) > 0 {
			return true
		}
	}
	return len(object.GetFinalizers()) > 0
}

// deleteCollection admits each object in a request that has no name, and stops at the first failure.
func (op *operation) deleteCollection(ctx context.Context) error {
	selected, err := op.selection()
	if err != nil {
		return err
	}
	items := slices.DeleteFunc(op.store.list(op.resource()), func(item *record) bool { return !selected.has(item) })
	for _, item := range items {
		err := untilFresh(func() error { return op.delete(ctx, item.GetNamespace(), item.GetName()) })
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	op.response.body = op.encodeList(metav1.ListMeta{}, items)
	return nil
}

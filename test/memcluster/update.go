package memcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/yaml"
)

func (op *operation) update(ctx context.Context) error {
	object, err := op.decode(op.Body)
	if err != nil {
		return err
	}
	old, err := op.stored(op.Namespace, op.Name)
	if err != nil {
		return err
	}
	if op.kind.crd != nil && object.GetResourceVersion() == "" {
		return op.invalid(field.Required(field.NewPath("metadata", "resourceVersion"), "must be specified for an update"))
	}
	return op.replace(ctx, old, object)
}

// patch treats a server-side apply as a creation or a merge patch, since there are no managed fields.
func (op *operation) patch(ctx context.Context) error {
	old, err := op.stored(op.Namespace, op.Name)
	if err != nil && types.PatchType(op.contentType) != types.ApplyPatchType {
		return err
	}
	original := []byte("{}")
	if old != nil {
		original = mustEncode(old.in(op.Resource.GroupVersion()).Object)
	}
	patched, err := op.applyPatch(original)
	if err != nil {
		return op.invalid(field.Invalid(field.NewPath("patch"), "", err.Error()))
	}
	object, err := op.decode(patched)
	switch {
	case err != nil:
		return err
	case old == nil:
		return op.insert(ctx, object)
	}
	return op.replace(ctx, old, object)
}

func (op *operation) applyPatch(original []byte) ([]byte, error) {
	switch types.PatchType(op.contentType) {
	case types.MergePatchType:
		return jsonpatch.MergePatch(original, op.Body)
	case types.JSONPatchType:
		steps, err := jsonpatch.DecodePatch(op.Body)
		if err != nil {
			return nil, err
		}
		return steps.Apply(original)
	case types.StrategicMergePatchType:
		typed, err := scheme.New(op.kind.gvk())
		if err != nil {
			return nil, err
		}
		return strategicpatch.StrategicMergePatch(original, op.Body, typed)
	case types.ApplyPatchType:
		applied, err := yaml.YAMLToJSON(op.Body)
		if err != nil {
			return nil, err
		}
		return jsonpatch.MergePatch(original, applied)
	default:
		return nil, fmt.Errorf("patches of type %q are not supported", op.contentType)
	}
}

func (op *operation) invalid(problems ...*field.Error) error {
	return apierrors.NewInvalid(op.kind.gvk().GroupKind(), op.Name, problems)
}

// replace admits and stores the new state of an object. An object that loses its last finalizer is deleted.
func (op *operation) replace(ctx context.Context, old *record, sent *unstructured.Unstructured) error {
	if uid := sent.GetUID(); uid != "" && uid != old.GetUID() {
		return apierrors.NewConflict(op.resource(), op.Name, fmt.Errorf("the UID in the object is %s, but the stored one is %s", uid, old.GetUID()))
	}
	if version := sent.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(op.resource(), op.Name,
			errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	}
	before := old.in(op.Resource.GroupVersion())
	object, err := op.merge(before, sent)
	if err != nil {
		return err
	}
	if err := op.admit(ctx, admission.Update, before, object); err != nil {
		return err
	}
	switch {
	case object.GetDeletionTimestamp() != nil && !isHeld(object):
		return op.commit(old, nil)
	case reflect.DeepEqual(before.Object, object.Object) && op.store.get(op.resource(), op.Namespace, op.Name) == old:
		op.response.body = old.encodeFor(op.Request)
		return nil
	}
	return op.commit(old, object)
}

// merge takes from the sent object those fields that the request's subresource may change.
func (op *operation) merge(before, sent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	switch {
	case op.Subresource == "status" && op.kind.hasStatus:
		return withField(before.DeepCopy(), sent, "status"), nil
	case op.Subresource == "finalize" && op.resource() == namespaces:
		return withField(before.DeepCopy(), sent, "spec"), nil
	case op.Subresource != "":
		return nil, errNoSuchPath
	}
	if op.kind.hasStatus {
		withField(sent, before, "status")
	}
	if op.resource() == namespaces {
		withField(sent, before, "spec")
	}
	sent.SetUID(before.GetUID())
	sent.SetResourceVersion(before.GetResourceVersion())
	sent.SetCreationTimestamp(before.GetCreationTimestamp())
	sent.SetDeletionTimestamp(before.GetDeletionTimestamp())
	sent.SetDeletionGracePeriodSeconds(before.GetDeletionGracePeriodSeconds())
	sent.SetGeneration(before.GetGeneration())
	if op.kind.hasGeneration() && !reflect.DeepEqual(contentOf(before), contentOf(sent)) {
		sent.SetGeneration(before.GetGeneration() + 1)
	}
	if op.resource() == crds {
		establish(sent)
	}
	return sent, nil
}

// withField gives an object another's top-level field, which both then share.
func withField(object, from *unstructured.Unstructured, name string) *unstructured.Unstructured {
	delete(object.Object, name)
	if value, found := from.Object[name]; found {
		object.Object[name] = value
	}
	return object
}

func contentOf(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "metadata")
	return content
}

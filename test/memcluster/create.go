package memcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
)

// decode reads the object of a write, and puts it into the request's namespace.
func (op *operation) decode(body []byte) (*unstructured.Unstructured, error) {
	object, err := decodeObject(body, op.kind.gvk())
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if op.Name != "" && object.GetName() != op.Name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", object.GetName(), op.Name))
	}
	object.SetNamespace(op.Namespace)
	return object, nil
}

func (op *operation) create(ctx context.Context) error {
	object, err := op.decode(op.Body)
	if err != nil {
		return err
	}
	err = op.insert(ctx, object)
	if errors.Is(err, errStale) {
		return apierrors.NewAlreadyExists(op.resource(), object.GetName())
	}
	return err
}

// insert finds out only after admission that the object exists, as kube-apiserver does.
func (op *operation) insert(ctx context.Context, object *unstructured.Unstructured) error {
	if object.GetName() == "" && object.GetGenerateName() != "" {
		object.SetName(fmt.Sprintf("%s%05d", object.GetGenerateName(), op.store.nextSerial()))
	}
	if err := op.mayCreate(object); err != nil {
		return err
	}
	object.SetUID("")
	object.SetCreationTimestamp(metav1.Time{})
	object.SetDeletionTimestamp(nil)
	object.SetGeneration(0)
	if op.kind.hasStatus {
		delete(object.Object, "status")
	}
	op.server.cluster.initialize(op.kind, object)
	if err := op.admit(ctx, admission.Create, nil, object); err != nil {
		return err
	}
	return op.commit(nil, object)
}

func (op *operation) mayCreate(object *unstructured.Unstructured) error {
	switch {
	case object.GetName() == "":
		return apierrors.NewInvalid(op.kind.gvk().GroupKind(), "", field.ErrorList{field.Required(field.NewPath("metadata", "name"), "")})
	case object.GetResourceVersion() != "":
		return apierrors.NewBadRequest("resourceVersion should not be set on objects to be created")
	case op.kind.crd != nil && op.kind.crd.DeletionTimestamp != nil:
		return apierrors.NewForbidden(op.resource(), object.GetName(), errors.New("create not allowed while custom resource definition is terminating"))
	case !op.kind.namespaced:
		return nil
	}
	namespace := op.store.get(namespaces, "", op.Namespace)
	if namespace == nil {
		return apierrors.NewNotFound(namespaces, op.Namespace)
	}
	if namespace.GetDeletionTimestamp() != nil {
		err := apierrors.NewForbidden(op.resource(), object.GetName(),
			fmt.Errorf("unable to create new content in namespace %s because it is being terminated", op.Namespace))
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace"}}
		return err
	}
	return nil
}

// initialize gives a new object those of the API server's own fields that it lacks.
func (c *Cluster) initialize(k kind, object *unstructured.Unstructured) {
	if object.GetUID() == "" {
		object.SetUID(c.store.newUID())
	}
	if created := object.GetCreationTimestamp(); created.IsZero() {
		object.SetCreationTimestamp(metav1.Now())
	}
	if k.hasGeneration() {
		object.SetGeneration(cmp.Or(object.GetGeneration(), 1))
	}
	switch k.resource.GroupResource() {
	case namespaces:
		object.Object["spec"] = map[string]any{"finalizers": []any{string(corev1.FinalizerKubernetes)}}
		setNamespacePhase(object)
	case crds:
		establish(object)
	}
}

func setNamespacePhase(namespace *unstructured.Unstructured) {
	phase := corev1.NamespaceActive
	if namespace.GetDeletionTimestamp() != nil {
		phase = corev1.NamespaceTerminating
	}
	utilruntime.Must(unstructured.SetNestedField(namespace.Object, string(phase), "status", "phase"))
}

// establish does the work of the API server's controllers for CRDs at once. It keeps conditions that are there.
func establish(object *unstructured.Unstructured) {
	crd := newRecord(object).typed().(*apiextensionsv1.CustomResourceDefinition)
	crd.Status.AcceptedNames = crd.Spec.Names
	for _, version := range crd.Spec.Versions {
		if version.Storage && !slices.Contains(crd.Status.StoredVersions, version.Name) {
			crd.Status.StoredVersions = append(crd.Status.StoredVersions, version.Name)
		}
	}
	wanted := []apiextensionsv1.CustomResourceDefinitionConditionType{apiextensionsv1.NamesAccepted, apiextensionsv1.Established}
	if crd.DeletionTimestamp != nil {
		wanted = append(wanted, apiextensionsv1.Terminating)
	}
	for _, conditionType := range wanted {
		if !slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool { return c.Type == conditionType }) {
			crd.Status.Conditions = append(crd.Status.Conditions, apiextensionsv1.CustomResourceDefinitionCondition{
				Type: conditionType, Status: apiextensionsv1.ConditionTrue, LastTransitionTime: metav1.Now(),
			})
		}
	}
	object.Object["status"] = mustUnstructured(&crd.Status)
}

// commit stores a write, unless it is a dry run, and answers with the object. after is nil for a deletion.
func (op *operation) commit(before *record, after *unstructured.Unstructured) error {
	var stored *record
	var err error
	switch {
	case !op.DryRun:
		stored, err = op.server.cluster.write(op.User, op.resource(), before, after)
	case before == nil && op.store.get(op.resource(), after.GetNamespace(), after.GetName()) != nil:
		err = errStale
	case after != nil:
		stored = newRecord(after)
	}
	if err == nil {
		op.response.body = cmp.Or(stored, before).encodeFor(op.Request)
	}
	return err
}

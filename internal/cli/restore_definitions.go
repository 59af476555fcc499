package cli

import (
	"context"
	"maps"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// isDefinition reports whether an object is one that others need before they can be created.
func isDefinition(object objects.Any) bool {
	kind := objects.Ref(object).GroupKind
	return kind == model.CRDKind || kind == model.NamespaceKind
}

// withoutLifeguard returns a saved object without lifeguard's annotations, or the override would come back
// too. An adopted CRD gets its own conversion stanza again.
func withoutLifeguard(saved *objects.Object) (*objects.Object, error) {
	object := saved
	if objects.Ref(saved).GroupKind == model.CRDKind && saved.GetAnnotations()[names.Adoption] != "" {
		var crd apiextensionsv1.CustomResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(saved.Object, &crd); err != nil {
			return nil, err
		}
		if err := adoption.RestoreStanza(&crd); err != nil {
			return nil, err
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&crd)
		if err != nil {
			return nil, err
		}
		object = &objects.Object{Object: content}
	}
	fresh := &objects.Object{Object: maps.Clone(object.Object)}
	delete(fresh.Object, "metadata")
	fresh.SetName(object.GetName())
	fresh.SetGenerateName(object.GetGenerateName())
	fresh.SetLabels(object.GetLabels())
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, names.Prefix) && key != names.Protect })
	fresh.SetAnnotations(annotations)
	return fresh, nil
}

// helmManager is the field manager of Helm 4.
const helmManager = "helm"

// createAs creates an object, strictly, so that a field which the CRD has dropped since is an error and not
// a silent loss. A chart's CRD is applied under Helm's name, or Helm 4 would meet conflicts on it.
func createAs(ctx context.Context, client dynamic.ResourceInterface, object *objects.Object) (*objects.Object, error) {
	if objects.Ref(object).GroupKind == model.CRDKind && helm.OwnerOf(object).Exists() {
		if _, err := client.Get(ctx, object.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			delete(object.Object, "status")
			return client.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: helmManager})
		}
	}
	return client.Create(ctx, object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
}

// warnOfOperators says which running operators will take the restored objects for new ones.
func (op *operation) warnOfOperators(ctx context.Context, all []*objects.Shelved) {
	cfg, err := op.serverConfig(ctx)
	if err != nil {
		return
	}
	operators := op.reader().Operators(ctx, cfg)
	for _, group := range byKind(all) {
		ref := objects.Ref(group[0])
		if !strings.Contains(ref.Group, ".") || isDefinition(group[0]) {
			continue
		}
		// A failed read costs only this warning.
		crds, _ := op.reader().GroupCRDs(ctx, ref.Group)
		crd := model.NewKinds(crds)[ref.GroupKind]
		if crd == nil {
			continue
		}
		if fact, workload := operators.Running(ctx, crd); fact.State == model.Present {
			op.wrap(yellow, "Warning: ", "", workload.String()+" runs, and will act on the "+ref.Kind+" objects as on new ones.")
		}
	}
}

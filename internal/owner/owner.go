// Package owner says what installed an object. Each tool that does has a folder below this one, which
// turns its marks into an Owner, and its records into what a removal deletes.
package owner

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/flux"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// MarksOf returns what an object of some kind says of its Owners.
func MarksOf(kind schema.GroupKind, object metav1.Object) model.Marks {
	release := helm.Mark(object)
	var marks model.Marks
	// A controller comes before Helm, whose marks stay on an object that has moved to another tool.
	for _, mark := range []model.Mark{flux.HelmReleaseMark(object), argocd.Mark(kind, object), flux.KustomizationMark(object), release} {
		if mark.Owner.Exists() {
			marks = append(marks, mark)
		}
	}
	if len(marks) > 0 {
		return marks
	}
	if guess := argocd.GuessMark(kind, object); guess.Owner.Exists() {
		return model.Marks{guess}
	}
	return nil
}

// TiesOf returns what an object of some kind says of how it goes.
func TiesOf(kind schema.GroupKind, object metav1.Object) model.Ties {
	return model.Ties{
		UID:             object.GetUID(),
		Marks:           MarksOf(kind, object),
		OwnerReferences: object.GetOwnerReferences(),
		Finalizers:      model.ControllerFinalizers(object),
		Deleting:        object.GetDeletionTimestamp() != nil,
		AllowDelete:     object.GetAnnotations()[names.AllowDelete],
	}
}

// NodeOf reduces an object of some kind to a node.
func NodeOf(kind schema.GroupKind, object metav1.Object) model.Node {
	ref := model.ObjectRef{GroupKind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	return model.Node{ObjectRef: ref, Ties: TiesOf(kind, object)}
}

// Installer reads an object for whose kind model.IsInstaller holds.
func Installer(object *unstructured.Unstructured) (model.Installer, error) {
	node := NodeOf(object.GroupVersionKind().GroupKind(), object)
	read := map[schema.GroupKind]func(model.Node, map[string]any) (model.Installer, error){
		model.ApplicationKind:    argocd.Application,
		model.ApplicationSetKind: argocd.ApplicationSet,
		model.KustomizationKind:  flux.Kustomization,
		model.HelmReleaseKind:    flux.HelmRelease,
	}[node.GroupKind]
	installer, err := read(node, object.Object)
	if err != nil {
		return model.Installer{}, fmt.Errorf("reading %s: %w", node.Title(), err)
	}
	installer.APIVersion = object.GetAPIVersion()
	return installer, nil
}

// RemovalAdvice says how to be rid of an object that an Owner would make again.
func RemovalAdvice(o model.Owner) text.Advice {
	switch o.Kind {
	case model.ReleaseOwner:
		return text.Advice{Text: "Release " + o.String() + " would make it again. To uninstall that, which deletes its objects unsaved and may destroy what they stand for", Command: helm.UninstallCommand(o)}
	case model.HelmReleaseOwner:
		return text.Advice{Text: o.Title() + " would make it again. Remove that HelmRelease first, or take the object out of its chart."}
	default:
		return text.Advice{Text: o.Title() + " would make it again. Take it out of the source first, and let that sync."}
	}
}

// KeepCRDs returns the annotation by which the CRDs among some nodes would stay, or "" if there is none.
// Argo CD leaves them anyway, and a Helm uninstall reads no live annotation.
func KeepCRDs(nodes []model.Node) string {
	for _, node := range nodes {
		if node.GroupKind == model.CRDKind && node.Marks.Main().Kind == model.KustomizationOwner {
			return flux.KeepAnnotation
		}
	}
	return ""
}

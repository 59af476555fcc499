// Package owner says what installed an object. Each tool that does has a folder below this one, which
// turns its marks into an Owner and its records into a Removal.
package owner

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Of returns the Owner that an object's marks name, which may be none.
func Of(object metav1.Object) model.Owner { return helm.OwnerOf(object) }

// Summarise reduces a custom resource to what decisions need of it.
func Summarise(object *metav1.PartialObjectMetadata) model.Object {
	return model.Object{
		Namespace:       object.Namespace,
		Name:            object.Name,
		UID:             object.UID,
		Owner:           Of(object),
		Kept:            helm.IsKept(object),
		OwnerReferences: object.OwnerReferences,
		Finalizers:      model.ControllerFinalizers(object),
		Deleting:        object.DeletionTimestamp != nil,
	}
}

// RemovalAdvice says how to remove an Owner, so that it does not make one of its objects again.
func RemovalAdvice(o model.Owner) text.Advice {
	return text.Advice{Text: "Uninstall the release that manages it first", Command: helm.UninstallCommand(o)}
}

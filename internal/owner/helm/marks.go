// Package helm reads Helm's marks on objects and its release records, and says what an uninstall removes.
package helm

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// The marks that Helm puts on every object of a manifest.
const (
	NameAnnotation      = "meta.helm.sh/release-name"
	NamespaceAnnotation = "meta.helm.sh/release-namespace"
	ManagedByLabel      = "app.kubernetes.io/managed-by"
	ManagedByHelm       = "Helm"
)

// HookAnnotation lists the events of a hook.
const HookAnnotation = "helm.sh/hook"

// PolicyAnnotation has Helm keep an object. An upgrade reads it on the live object, and only as "keep".
const PolicyAnnotation = "helm.sh/resource-policy"

// KeepAnnotation is that annotation with its value.
const KeepAnnotation = PolicyAnnotation + "=keep"

// OwnerOf returns the release that an object's annotations name, if they name one.
func OwnerOf(object metav1.Object) model.Owner {
	annotations := object.GetAnnotations()
	if annotations[NameAnnotation] == "" {
		return model.Owner{}
	}
	return model.Release(annotations[NamespaceAnnotation], annotations[NameAnnotation])
}

// Mark returns what an object says of its release. An uninstall goes by the stored manifest instead.
func Mark(object metav1.Object) model.Mark {
	mark := model.Mark{Owner: OwnerOf(object)}
	// An object with an owner reference has only inherited the marks.
	if object.GetAnnotations()[PolicyAnnotation] == "keep" || len(object.GetOwnerReferences()) > 0 {
		mark.OnPrune = model.Keep
	}
	return mark
}

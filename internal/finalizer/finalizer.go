// Package finalizer tells an operator's finalizers from Kubernetes' own.
package finalizer

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsControllers reports whether a finalizer waits for a controller outside Kubernetes itself.
func IsControllers(name string) bool {
	return name != metav1.FinalizerDeleteDependents && name != metav1.FinalizerOrphanDependents &&
		name != apiextensionsv1.CustomResourceCleanupFinalizer
}

// Of returns the finalizers of an object that wait for a controller.
func Of(object metav1.Object) []string {
	return slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool { return !IsControllers(name) })
}

package model

import (
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsControllerFinalizer reports whether a finalizer waits for a controller outside Kubernetes itself.
func IsControllerFinalizer(name string) bool {
	return name != metav1.FinalizerDeleteDependents && name != metav1.FinalizerOrphanDependents &&
		name != apiextensionsv1.CustomResourceCleanupFinalizer
}

// ControllerFinalizers returns the finalizers of an object that wait for a controller.
func ControllerFinalizers(object metav1.Object) []string {
	return slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool { return !IsControllerFinalizer(name) })
}

// IsFinalizerOf reports whether a finalizer's name marks it as belonging to the operator of an API
// group: its domain is the group, one below it, or one above it. Nothing else says whose it is.
func IsFinalizerOf(name, group string) bool {
	domain, _, _ := strings.Cut(name, "/")
	domain = strings.TrimPrefix(strings.TrimPrefix(domain, "finalizers."), "finalizer.")
	// Many unrelated projects have groups below these two.
	shared := domain == "k8s.io" || domain == "x-k8s.io" || !strings.Contains(domain, ".")
	return IsControllerFinalizer(name) && (strings.HasSuffix("."+domain, "."+group) || !shared && strings.HasSuffix(group, "."+domain))
}

// IsOverdue reports whether a deletion has waited for too long to be simply under way.
func IsOverdue(deletedAt, now time.Time) bool { return now.Sub(deletedAt) > time.Minute }

// Package argocd reads Argo CD's marks on objects, and its Applications and ApplicationSets.
package argocd

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// The marks. Argo CD sets the annotation from version 3.0, and the label before that.
const (
	TrackingAnnotation = "argocd.argoproj.io/tracking-id"
	TrackingLabel      = "app.kubernetes.io/instance"
)

const (
	optionsAnnotation = "argocd.argoproj.io/sync-options"
	hookAnnotation    = "argocd.argoproj.io/hook"
)

// Mark returns what an object's tracking annotation says. Others inherit it, as a ReplicaSet does, so it
// counts only if it names this very object.
func Mark(kind schema.GroupKind, object metav1.Object) model.Mark {
	instance, tracked, _ := strings.Cut(object.GetAnnotations()[TrackingAnnotation], ":")
	trackedKind, trackedName, _ := strings.Cut(tracked, ":")
	namespace, name, _ := strings.Cut(trackedName, "/")
	// A cluster-scoped object is tracked under the Application's destination namespace.
	sameNamespace := namespace == object.GetNamespace() || object.GetNamespace() == ""
	if name != object.GetName() || !sameNamespace || trackedKind != kind.Group+"/"+kind.Kind {
		return model.Mark{}
	}
	return newMark(instance, kind, object)
}

// GuessMark returns what an object's tracking label would say, if Argo CD had set it.
func GuessMark(kind schema.GroupKind, object metav1.Object) model.Mark {
	mark := newMark(object.GetLabels()[TrackingLabel], kind, object)
	mark.Guessed = true
	return mark
}

// Manages reports whether Argo CD has applied an object, whichever way it marks what it has.
func Manages(object metav1.Object) bool {
	return object.GetAnnotations()[TrackingAnnotation] != "" ||
		slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "argocd-controller" })
}

// LooksLikePrune reports whether a deletion is one that a sync sends only to prune. By default it prunes in the
// foreground, as it deletes its hooks, and replaces an object in the background.
func LooksLikePrune(object metav1.Object, options metav1.DeleteOptions) bool {
	isHook := object.GetAnnotations()[hookAnnotation] != "" || object.GetAnnotations()[helm.HookAnnotation] != ""
	return !isHook && ptr.Deref(options.PropagationPolicy, "") == metav1.DeletePropagationForeground
}

// Instance is the name by which marks know an Application.
func Instance(application model.Owner) string {
	if application.Namespace == "" {
		return application.Name
	}
	return application.Namespace + "_" + application.Name
}

func newMark(instance string, kind schema.GroupKind, object metav1.Object) model.Mark {
	// Argo CD manages no object that has an owner.
	if instance == "" || len(object.GetOwnerReferences()) > 0 {
		return model.Mark{}
	}
	owner := model.NewOwner(model.ApplicationOwner, "", instance)
	if namespace, name, qualified := strings.Cut(instance, "_"); qualified {
		owner = model.NewOwner(model.ApplicationOwner, namespace, name)
	}
	stated := optionsIn(object, optionsAnnotation)
	mark := model.Mark{Owner: owner, OnDelete: stated.policy("Delete"), OnPrune: stated.policy("Prune"), Replace: stated.replace()}
	if kind == model.CRDKind || slices.Contains(optionsIn(object, helm.PolicyAnnotation), "keep") {
		mark.OnDelete = model.Keep
	}
	return mark
}

// options are sync options, each "Name=value".
type options []string

func optionsIn(object metav1.Object, annotation string) options {
	var stated options
	for option := range strings.SplitSeq(object.GetAnnotations()[annotation], ",") {
		stated = append(stated, strings.TrimSpace(option))
	}
	return stated
}

func (o options) policy(name string) model.Policy {
	i := slices.IndexFunc(o, func(option string) bool { return strings.HasPrefix(option, name+"=") })
	switch {
	case i < 0:
		return model.Inherit
	case o[i] == name+"=false":
		return model.Keep
	}
	return model.Delete
}

func (o options) replace() bool {
	return slices.Contains(o, "Replace=true") || slices.Contains(o, "Force=true")
}

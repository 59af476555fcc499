package model

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Kinds that some rule treats specially.
var (
	CRDKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	ServiceKind   = schema.GroupKind{Kind: "Service"}
	NamespaceKind = schema.GroupKind{Kind: "Namespace"}
	ClaimKind     = schema.GroupKind{Kind: "PersistentVolumeClaim"}
)

// ObjectRef names an object of any kind.
type ObjectRef struct {
	schema.GroupKind
	Namespace string
	Name      string
}

// NamespacedName is the object's namespace and name.
func (r ObjectRef) NamespacedName() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// GuessResource is the resource of a kind of Kubernetes itself. For a custom kind, ask its CRD.
func (r ObjectRef) GuessResource() schema.GroupResource {
	resource, _ := meta.UnsafeGuessKindToResource(r.WithVersion(""))
	return resource.GroupResource()
}

// IsWebhookConfiguration reports whether only an admission policy can protect the object.
func (r ObjectRef) IsWebhookConfiguration() bool {
	return r.Group == "admissionregistration.k8s.io" && strings.HasSuffix(r.Kind, "WebhookConfiguration")
}

// IsAdmissionPolicy reports whether the API server exempts the object from all admission.
func (r ObjectRef) IsAdmissionPolicy() bool {
	return r.Group == "admissionregistration.k8s.io" && strings.Contains(r.Kind, "AdmissionPolicy")
}

// Object is what decisions need of a custom resource. All of it comes from the metadata.
type Object struct {
	Namespace string
	Name      string
	UID       types.UID
	Owner     Owner
	// Kept means that the object asks its Owner not to delete it when it leaves the source.
	Kept            bool
	OwnerReferences []metav1.OwnerReference
	// Finalizers are those that wait for a controller.
	Finalizers []string
	Deleting   bool
}

// Service is a Service and its Owner.
type Service struct {
	types.NamespacedName
	Owner Owner
}

// Part is a live object whose deletion can harm custom resources: a CRD, a Namespace, a conversion
// Service or a workload.
type Part struct {
	// ObjectRef has a namespace only if its kind has.
	ObjectRef
	Owner Owner
	// UID is set for a CRD and a Namespace, and Workload for a workload.
	UID      types.UID
	Workload *Workload
}

// Part is the Service as a part.
func (s Service) Part() Part {
	return Part{ObjectRef: ObjectRef{GroupKind: ServiceKind, Namespace: s.Namespace, Name: s.Name}, Owner: s.Owner}
}

// Part is the CRD as a part.
func (c *CRD) Part() Part {
	return Part{ObjectRef: ObjectRef{GroupKind: CRDKind, Name: c.Name}, Owner: c.Owner, UID: c.UID}
}

// Part is the workload as a part.
func (w Workload) Part() Part { return Part{ObjectRef: w.Ref(), Owner: w.Owner, Workload: &w} }

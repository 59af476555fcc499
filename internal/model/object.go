package model

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Kinds that some rule treats specially.
var (
	CRDKind            = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	ServiceKind        = schema.GroupKind{Kind: "Service"}
	NamespaceKind      = schema.GroupKind{Kind: "Namespace"}
	ClaimKind          = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	PodKind            = schema.GroupKind{Kind: "Pod"}
	ConfigMapKind      = schema.GroupKind{Kind: "ConfigMap"}
	SecretKind         = schema.GroupKind{Kind: "Secret"}
	ServiceAccountKind = schema.GroupKind{Kind: "ServiceAccount"}

	ClusterServiceVersionKind = schema.GroupKind{Group: "operators.coreos.com", Kind: "ClusterServiceVersion"}
)

// WorkloadKinds are those in which an operator runs.
var WorkloadKinds = []schema.GroupKind{
	{Group: "apps", Kind: "Deployment"},
	{Group: "apps", Kind: "StatefulSet"},
	{Group: "apps", Kind: "DaemonSet"},
}

// ObjectRef names an object of any kind.
type ObjectRef struct {
	schema.GroupKind
	Namespace string
	Name      string
}

// NamespaceRef names a Namespace.
func NamespaceRef(name string) ObjectRef { return ObjectRef{GroupKind: NamespaceKind, Name: name} }

// Listed returns a manifest's objects as a set in which live objects can be looked up. A manifest does
// not say which kinds are cluster-scoped, so each object is there without its namespace too.
func Listed(refs ...ObjectRef) sets.Set[ObjectRef] {
	listed := sets.New(refs...)
	for _, ref := range refs {
		ref.Namespace = ""
		listed.Insert(ref)
	}
	return listed
}

// CompareRefs orders objects by kind, namespace and name.
func CompareRefs(a, b ObjectRef) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// NamespacedName is the object's namespace and name.
func (r ObjectRef) NamespacedName() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// Title is the object as a sentence names it, as in "Deployment shop/web".
func (r ObjectRef) Title() string {
	switch r.GroupKind {
	case CRDKind:
		return "CRD " + r.Name
	case NamespaceKind:
		return "namespace " + r.Name
	}
	return r.Kind + " " + text.Name(r.Namespace, r.Name)
}

// Argument is the object as kubectl takes it, as in "deployment.apps/web".
func (r ObjectRef) Argument() string {
	if r.GroupKind == CRDKind {
		return "crd/" + r.Name
	}
	// Anyone can write an owner reference, so a kind must not be able to pass for a flag.
	return strings.TrimLeft(strings.ToLower(r.String()), "-") + "/" + r.Name
}

// GuessResource is the resource of a kind of Kubernetes itself. For a custom kind, ask Kinds.
func (r ObjectRef) GuessResource() schema.GroupResource {
	resource, _ := meta.UnsafeGuessKindToResource(r.WithVersion(""))
	return resource.GroupResource()
}

// IsWorkload reports whether an operator can run in the object.
func (r ObjectRef) IsWorkload() bool { return slices.Contains(WorkloadKinds, r.GroupKind) }

// IsWebhookConfiguration reports whether only an admission policy can protect the object.
func (r ObjectRef) IsWebhookConfiguration() bool {
	return r.Group == "admissionregistration.k8s.io" && strings.HasSuffix(r.Kind, "WebhookConfiguration")
}

// IsAdmissionPolicy reports whether the API server exempts the object from all admission.
func (r ObjectRef) IsAdmissionPolicy() bool {
	return r.Group == "admissionregistration.k8s.io" && strings.Contains(r.Kind, "AdmissionPolicy")
}

// KindOf returns the kind that an owner reference names.
func KindOf(reference metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
}

// Kinds has the CRD of each custom kind.
type Kinds map[schema.GroupKind]*CRD

// NewKinds indexes CRDs. Of two with one kind, only the established one has objects.
func NewKinds(crds []*CRD) Kinds {
	kinds := Kinds{}
	for _, crd := range crds {
		if crd.Established || kinds[crd.GroupKind()] == nil {
			kinds[crd.GroupKind()] = crd
		}
	}
	return kinds
}

// Resource is the resource of an object of any kind.
func (k Kinds) Resource(ref ObjectRef) schema.GroupResource {
	if crd := k[ref.GroupKind]; crd != nil {
		return crd.Readable().GroupResource()
	}
	return ref.GuessResource()
}

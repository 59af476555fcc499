package model

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// OwnerKind is a tool's word for a set of objects that it installs and removes together.
type OwnerKind string

// The kinds of Owner. All but Helm's own are objects in the cluster.
const (
	ReleaseOwner       OwnerKind = "release"
	ApplicationOwner   OwnerKind = "Application"
	KustomizationOwner OwnerKind = "Kustomization"
	HelmReleaseOwner   OwnerKind = "HelmRelease"
)

// The kinds of Argo CD and Flux.
var (
	ApplicationKind    = schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
	ApplicationSetKind = schema.GroupKind{Group: "argoproj.io", Kind: "ApplicationSet"}
	KustomizationKind  = schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	HelmReleaseKind    = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
)

// IsInstaller reports whether an object of the kind says in its content what its deletion removes.
func IsInstaller(kind schema.GroupKind) bool {
	return kind == ApplicationKind || kind == ApplicationSetKind || kind == KustomizationKind || kind == HelmReleaseKind
}

// Owner is what installed an object, and would remove it. The zero value means that there is none.
// It is not an owner reference, which the garbage collector follows.
type Owner struct {
	// This field makes == a compile error, because two absent owners are not the same owner. Use Is.
	_ [0]func()

	Kind OwnerKind `json:"kind"`
	// Namespace is empty for an Application in Argo CD's own namespace, which its marks leave out.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// NewOwner returns an Owner, or none if Kubernetes allows no such names. An Owner's names are therefore
// safe in a selector, in CEL and as a command's argument.
func NewOwner(kind OwnerKind, namespace, name string) Owner {
	validNamespace := namespace == "" && kind == ApplicationOwner || len(validation.IsDNS1123Label(namespace)) == 0
	if !validNamespace || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Owner{}
	}
	return Owner{Kind: kind, Namespace: namespace, Name: name}
}

// Release returns the Helm release of a name, or no owner if Helm could not have made one so named.
func Release(namespace, name string) Owner {
	const longestName = 53
	if len(name) > longestName {
		return Owner{}
	}
	return NewOwner(ReleaseOwner, namespace, name)
}

// Exists reports whether there is an owner.
func (o Owner) Exists() bool { return o.Kind != "" }

// Is reports whether two owners exist and are the same.
func (o Owner) Is(other Owner) bool {
	return o.Exists() && o.Kind == other.Kind && o.Namespace == other.Namespace && o.Name == other.Name
}

// In reports whether the owner is among others.
func (o Owner) In(others []Owner) bool { return slices.ContainsFunc(others, o.Is) }

// Object names the object that stands for the owner. A Helm release has none.
func (o Owner) Object() (ref ObjectRef, found bool) {
	for _, kind := range []schema.GroupKind{ApplicationKind, KustomizationKind, HelmReleaseKind} {
		if kind.Kind == string(o.Kind) {
			return ObjectRef{GroupKind: kind, Namespace: o.Namespace, Name: o.Name}, true
		}
	}
	return ObjectRef{}, false
}

// Syncs reports whether the owner, by itself, creates again what someone has deleted.
func (o Owner) Syncs() bool { return o.Kind == ApplicationOwner || o.Kind == KustomizationOwner }

// String is "namespace/name".
func (o Owner) String() string { return text.Name(o.Namespace, o.Name) }

// Title is the kind and the name, as in "release shop/database". It is unique, so it serves as a key.
func (o Owner) Title() string { return string(o.Kind) + " " + o.String() }

// Distinct returns the owners that exist, each once, sorted.
func Distinct(owners []Owner) []Owner {
	existing := slices.DeleteFunc(slices.Clone(owners), func(o Owner) bool { return !o.Exists() })
	slices.SortFunc(existing, func(a, b Owner) int { return cmp.Compare(a.Title(), b.Title()) })
	return slices.CompactFunc(existing, Owner.Is)
}

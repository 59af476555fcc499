package model

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
)

// OwnerKind is a tool's word for a set of objects that it installs and removes together.
type OwnerKind string

// HelmRelease is the kind of a Helm release.
const HelmRelease OwnerKind = "release"

// Owner is what installed an object, and would remove it. The zero value means that there is none.
// It is not an owner reference, which the garbage collector follows.
type Owner struct {
	// This field makes == a compile error, because two absent owners are not the same owner. Use Is.
	_ [0]func()

	Kind      OwnerKind `json:"-"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
}

// Release returns the Helm release of a name, or no owner if Helm could not have made one so named.
// The name of a release is therefore safe in a label selector and as a command's argument.
func Release(namespace, name string) Owner {
	const longestName = 53
	if len(name) > longestName || len(validation.IsDNS1123Subdomain(name)) > 0 || len(validation.IsDNS1123Label(namespace)) > 0 {
		return Owner{}
	}
	return Owner{Kind: HelmRelease, Namespace: namespace, Name: name}
}

// Exists reports whether there is an owner.
func (o Owner) Exists() bool { return o.Kind != "" }

// Is reports whether two owners exist and are the same.
func (o Owner) Is(other Owner) bool {
	return o.Exists() && o.Kind == other.Kind && o.Namespace == other.Namespace && o.Name == other.Name
}

// In reports whether the owner is among others.
func (o Owner) In(others []Owner) bool { return slices.ContainsFunc(others, o.Is) }

// String is "namespace/name".
func (o Owner) String() string { return o.Namespace + "/" + o.Name }

// Title is the kind and the name, as in "release shop/database". It is unique, so it serves as a key.
func (o Owner) Title() string { return string(o.Kind) + " " + o.String() }

// Distinct returns the owners that exist, each once, sorted.
func Distinct(owners []Owner) []Owner {
	existing := slices.DeleteFunc(slices.Clone(owners), func(o Owner) bool { return !o.Exists() })
	slices.SortFunc(existing, func(a, b Owner) int { return cmp.Compare(a.Title(), b.Title()) })
	return slices.CompactFunc(existing, Owner.Is)
}

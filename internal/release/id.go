// Package release reads Helm's marks on live objects and Helm's release records.
package release

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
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

// ID names a release. The zero value means "no release".
type ID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Compare orders releases by namespace, then name.
func (id ID) Compare(other ID) int { return strings.Compare(id.String(), other.String()) }

// Valid reports whether Helm could have made a release of this name. A valid ID is safe in a label
// selector and as a command's argument.
func (id ID) Valid() bool {
	const longestName = 53
	return len(id.Name) <= longestName &&
		len(validation.IsDNS1123Subdomain(id.Name)) == 0 && len(validation.IsDNS1123Label(id.Namespace)) == 0
}

// Of returns the release that an object's annotations name.
func Of(object metav1.Object) ID {
	annotations := object.GetAnnotations()
	id := ID{Namespace: annotations[NamespaceAnnotation], Name: annotations[NameAnnotation]}
	if id.Name == "" || !id.Valid() {
		return ID{}
	}
	return id
}

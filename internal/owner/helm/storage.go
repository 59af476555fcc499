package helm

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// The labels of a record, and the key that holds its value.
const (
	OwnerLabel    = "owner"
	OwnerHelm     = "helm"
	NameLabel     = "name"
	StatusLabel   = "status"
	revisionLabel = "version"
	DataKey       = "release"
)

// Stored is a record as the cluster keeps it, in a Secret or a ConfigMap.
type Stored struct {
	// Kind is "Secret" or "ConfigMap".
	Kind string
	metav1.ObjectMeta
	Value []byte
}

// Release is the release's name according to the labels, by which Helm finds the record.
func (s Stored) Release() string { return s.Labels[NameLabel] }

// StorageID is the namespace and name by which Helm's own commands find the record.
func (s Stored) StorageID() model.Owner { return model.Release(s.Namespace, s.Release()) }

// Ref names the Secret or ConfigMap.
func (s Stored) Ref() model.ObjectRef {
	return model.ObjectRef{GroupKind: schema.GroupKind{Kind: s.Kind}, Namespace: s.Namespace, Name: s.Name}
}

// Status is the status according to the labels.
func (s Stored) Status() Status { return Status(s.Labels[StatusLabel]) }

// Revision is the revision according to the labels, or 0.
func (s Stored) Revision() int {
	revision, _ := strconv.Atoi(s.Labels[revisionLabel])
	return revision
}

// ByFlux reports whether Flux's helm-controller wrote the value.
func (s Stored) ByFlux() bool {
	return slices.ContainsFunc(s.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "helm-controller" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+DataKey+`"`))
	})
}

// Override is the allow-delete annotation on this record.
func (s Stored) Override() model.Override {
	return model.Override{Value: s.Annotations[names.AllowDelete], Holder: s.Ref(), UID: s.UID}
}

// ForgetCommand deletes every record of the release, and none of its objects.
func (s Stored) ForgetCommand() string {
	selector := labels.Set{OwnerLabel: OwnerHelm, NameLabel: s.Release()}
	return text.In(s.Namespace, "kubectl", "delete", strings.ToLower(s.Kind)+"s", "-l", selector.String())
}

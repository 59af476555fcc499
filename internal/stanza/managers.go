package stanza

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

type crdClient = kube.Editable[*apiextensionsv1.CustomResourceDefinition]

// HandBack gives a CRD back on the cluster and leaves no field of lifeguard's. It can be repeated.
func HandBack(ctx context.Context, client crdClient, name string) error {
	if _, err := kube.Edit(ctx, client, name, GiveBack); err != nil {
		return fmt.Errorf("handing back %s: %w", name, err)
	}
	return Disown(ctx, client, name)
}

// Disown removes lifeguard's entry from a CRD's managedFields. With it there, a server-side apply
// of the operator's chart fails on a conflict. It takes a write of its own, after the change.
func Disown(ctx context.Context, client crdClient, name string) error {
	_, err := kube.Edit(ctx, client, name, func(crd *apiextensionsv1.CustomResourceDefinition) error {
		if Owned(crd) {
			crd.ManagedFields = slices.DeleteFunc(crd.ManagedFields, isOurs)
			if len(crd.ManagedFields) == 0 {
				// No entries means "leave as is" to the API server; one empty entry clears them.
				crd.ManagedFields = []metav1.ManagedFieldsEntry{{}}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("giving up the fields of %s: %w", name, err)
	}
	return nil
}

// Owned reports whether lifeguard manages any field of a CRD.
func Owned(crd metav1.Object) bool { return slices.ContainsFunc(crd.GetManagedFields(), isOurs) }

func isOurs(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == names.Product }

// LastWriter names the field manager that most recently took a part of the stanza.
func LastWriter(crd metav1.Object) string {
	writer, latest := "an unknown writer", &metav1.Time{}
	for _, entry := range crd.GetManagedFields() {
		if !isOurs(entry) && entry.FieldsV1 != nil && entry.Time != nil && !entry.Time.Before(latest) &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:conversion"`)) {
			writer, latest = entry.Manager, entry.Time
		}
	}
	return writer
}

package stanza

import (
	"bytes"
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

type crdClient = kube.Editable[*apiextensionsv1.CustomResourceDefinition]

// HandBack gives a CRD back on the cluster and leaves no field of lifeguard's. It can be repeated.
func HandBack(ctx context.Context, client crdClient, name string) error {
	if _, err := kube.Edit(ctx, client, name, GiveBack); err != nil {
		return fmt.Errorf("handing back %s: %w", name, err)
	}
	return kube.DropManagedFields(ctx, client, name)
}

// LastWriter names the field manager that most recently took a part of the stanza.
func LastWriter(crd metav1.Object) string {
	writer, latest := "an unknown writer", &metav1.Time{}
	for _, entry := range crd.GetManagedFields() {
		if !kube.IsOurs(entry) && entry.FieldsV1 != nil && entry.Time != nil && !entry.Time.Before(latest) &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:conversion"`)) {
			writer, latest = entry.Manager, entry.Time
		}
	}
	return writer
}

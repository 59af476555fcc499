package adoption

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// LastWriter names the field manager that most recently took a part of the stanza.
func LastWriter(crd metav1.Object) string {
	writer := "an unknown writer"
	latest := &metav1.Time{}
	for _, entry := range crd.GetManagedFields() {
		if !kube.IsOurs(entry) && entry.FieldsV1 != nil && entry.Time != nil && !entry.Time.Before(latest) &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:conversion"`)) {
			writer = entry.Manager
			latest = entry.Time
		}
	}
	return writer
}

package adoption

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// HandBack gives a CRD back on the cluster and leaves no field of lifeguard's. It can be repeated.
func HandBack(ctx context.Context, client kube.Editable[*apiextensionsv1.CustomResourceDefinition], name string) error {
	if _, err := kube.Edit(ctx, client, name, RestoreStanza); err != nil {
		return fmt.Errorf("handing back %s: %w", name, err)
	}
	return kube.DropManagedFields(ctx, client, name)
}

// RestoreStanza undoes Adopt, in memory and field by field: what someone else has written since stays,
// and what is still lifeguard's returns to its saved value.
func RestoreStanza(crd *apiextensionsv1.CustomResourceDefinition) error {
	saved, err := Read(crd)
	if saved == nil {
		return err
	}
	delete(crd.Annotations, names.Adoption)
	live := ClientConfig(crd.Spec.Conversion)
	if live == nil {
		return nil
	}
	for key, value := range saved.Suspended {
		if !metav1.HasAnnotation(crd.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&crd.ObjectMeta, key, value)
		}
	}
	original := ClientConfig(&saved.Original)
	restoreService(live, saved.Written.Service, original)
	live.CABundle = restoreBundle(live.CABundle, saved.Written.CABundle, original.CABundle)
	return nil
}

// restoreService puts back each part of the Service reference that is still lifeguard's.
func restoreService(live *apiextensionsv1.WebhookClientConfig, ours *apiextensionsv1.ServiceReference, original *apiextensionsv1.WebhookClientConfig) {
	service := live.Service
	if service == nil {
		return
	}
	if original.Service == nil && service.Name == ours.Name {
		live.Service = nil
		live.URL = original.URL
		return
	}
	was := ptr.Deref(original.Service, apiextensionsv1.ServiceReference{Namespace: service.Namespace})
	if service.Name == ours.Name {
		service.Name = was.Name
	}
	if service.Namespace == ours.Namespace {
		service.Namespace = was.Namespace
	}
	if ptr.Equal(service.Path, ours.Path) {
		service.Path = was.Path
	}
	if ptr.Equal(service.Port, ours.Port) {
		service.Port = was.Port
	}
}

// restoreBundle returns the CA bundle without lifeguard's CA.
func restoreBundle(live, ours, original []byte) []byte {
	// Newer cainjectors append to a bundle, so lifeguard's CA can be one among others.
	var others []byte
	containsOurs := false
	for block, rest := pem.Decode(live); block != nil; block, rest = pem.Decode(rest) {
		if encoded := pem.EncodeToMemory(block); bytes.Contains(ours, encoded) {
			containsOurs = true
		} else {
			others = append(others, encoded...)
		}
	}
	switch {
	case !containsOurs:
		return live
	case len(others) > 0:
		return others
	case x509.NewCertPool().AppendCertsFromPEM(original):
		return original
	}
	// The API server refuses a placeholder in place of a valid bundle, but accepts none.
	return nil
}

// Package adoption points a CRD's conversions at lifeguard, and hands the CRD back. It also knows which
// CRDs the write fence covers.
package adoption

import (
	"crypto/rand"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// injectorAnnotations have another controller write a CA into the conversion stanza.
var injectorAnnotations = []string{
	"cert-manager.io/inject-ca-from",
	"cert-manager.io/inject-ca-from-secret",
	"cert-manager.io/inject-apiserver-ca",
	"service.beta.openshift.io/inject-cabundle",
}

// Endpoint is how the API server reaches lifeguard.
type Endpoint struct {
	Namespace string
	Port      int32
	CABundle  []byte
}

// Adopt points a CRD at the endpoint, in memory. On a CRD that is adopted already it keeps the saved
// original and only brings the endpoint and the mode up to date.
func Adopt(crd *apiextensionsv1.CustomResourceDefinition, to Endpoint, mode model.AdoptionMode) error {
	live := ClientConfig(crd.Spec.Conversion)
	if live == nil {
		return fmt.Errorf("%s has no conversion webhook", crd.Name)
	}
	saved, err := Read(crd)
	if err != nil {
		return err
	}
	if saved == nil {
		saved = &Saved{Format: format, ID: strings.ToLower(rand.Text()), Original: *crd.Spec.Conversion.DeepCopy(), Suspended: map[string]string{}}
		for _, key := range injectorAnnotations {
			if value, found := crd.Annotations[key]; found {
				saved.Suspended[key] = value
				delete(crd.Annotations, key)
			}
		}
	}
	saved.Written = apiextensionsv1.WebhookClientConfig{
		Service: &apiextensionsv1.ServiceReference{
			Namespace: to.Namespace, Name: names.Product, Port: &to.Port, Path: new(endpointPath(crd.Name, saved.ID, mode)),
		},
		CABundle: to.CABundle,
	}
	saved.Written.DeepCopyInto(live)
	return saved.writeTo(crd)
}

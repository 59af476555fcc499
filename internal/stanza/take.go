package stanza

import (
	"crypto/rand"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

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

// Take points a CRD at the endpoint, in memory. On a CRD that is adopted already it keeps the saved
// original and only brings the endpoint and the mode up to date.
func Take(crd *apiextensionsv1.CustomResourceDefinition, to Endpoint, mode Mode) error {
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

// Intact reports whether the stanza is still as lifeguard wrote it.
func (s *Saved) Intact(conversion *apiextensionsv1.CustomResourceConversion) bool {
	return equality.Semantic.DeepEqual(ClientConfig(conversion), &s.Written)
}

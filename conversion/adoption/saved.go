package adoption

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

const format = 1

// Saved is the annotation on an adopted CRD. It holds all that a hand-back needs, so the plugin can
// do one without the server.
type Saved struct {
	Format int `json:"format"`
	// ID is random. Views name it, so that one from another adoption is never believed.
	ID string `json:"id"`
	// Original is the whole stanza as its owner left it.
	Original apiextensionsv1.CustomResourceConversion `json:"original"`
	// Written is what lifeguard put in its place. A field that differs is someone else's.
	Written apiextensionsv1.WebhookClientConfig `json:"written"`
	// Suspended are cainjector's annotations, which would have it overwrite lifeguard's CA.
	Suspended map[string]string `json:"suspended,omitempty"`
}

// Read returns a CRD's saved stanza, or nil if the CRD is not adopted.
func Read(crd metav1.Object) (*Saved, error) {
	value, found := crd.GetAnnotations()[names.Adoption]
	if !found {
		return nil, nil
	}
	saved := &Saved{}
	err := json.Unmarshal([]byte(value), saved)
	switch {
	case err != nil:
	case saved.Format != format:
		err = fmt.Errorf("format %d is not known to this release", saved.Format)
	case saved.Original.Webhook == nil || saved.Original.Webhook.ClientConfig == nil || saved.Written.Service == nil:
		err = fmt.Errorf("it lacks the original or the written stanza")
	}
	if err != nil {
		return nil, fmt.Errorf("reading annotation %s: %w", names.Adoption, err)
	}
	return saved, nil
}

func (s *Saved) writeTo(crd *apiextensionsv1.CustomResourceDefinition) error {
	value, err := json.Marshal(s)
	if err != nil {
		return fmt.Errorf("saving the stanza of %s: %w", crd.Name, err)
	}
	metav1.SetMetaDataAnnotation(&crd.ObjectMeta, names.Adoption, string(value))
	return nil
}

// PathPrefix starts the path of the conversion endpoint, which goes on with the CRD's name and the
// adoption's ID. A review names neither, and API servers keep calling for a while after a hand-back.
const PathPrefix = "/convert/"

// PausedSuffix ends the path of a Paused adoption.
const PausedSuffix = "/paused"

// Summary is the adoption of a CRD whose stanza is now the given one.
func (s *Saved) Summary(conversion *apiextensionsv1.CustomResourceConversion) *model.Adoption {
	summary := &model.Adoption{
		ID:          s.ID,
		Mode:        model.FullyAdopted,
		Port:        ptr.Deref(s.Written.Service.Port, 0),
		CABundle:    s.Written.CABundle,
		Overwritten: !equality.Semantic.DeepEqual(ClientConfig(conversion), &s.Written),
	}
	if strings.HasSuffix(ptr.Deref(s.Written.Service.Path, ""), PausedSuffix) {
		summary.Mode = model.Paused
	}
	return summary
}

func endpointPath(crd, id string, mode model.AdoptionMode) string {
	if mode == model.Paused {
		return path.Join(PathPrefix, crd, id, PausedSuffix)
	}
	return path.Join(PathPrefix, crd, id)
}

// ClientConfig returns where a stanza sends conversions, or nil if it calls no webhook.
func ClientConfig(conversion *apiextensionsv1.CustomResourceConversion) *apiextensionsv1.WebhookClientConfig {
	if conversion == nil || conversion.Webhook == nil {
		return nil
	}
	return conversion.Webhook.ClientConfig
}

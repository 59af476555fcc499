// Package stanza takes over a CRD's conversion stanza and gives it back.
package stanza

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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

// Mode is how much lifeguard converts for a CRD.
type Mode int

// The modes.
const (
	NotAdopted Mode = iota
	// Paused converts to every version but the storage version. Kubernetes lists the objects of a
	// Terminating CRD in that one before it deletes any, so they can be read and saved meanwhile.
	Paused
	Full
)

// Mode reads the mode from the path. A nil Saved is that of a CRD that is not adopted.
func (s *Saved) Mode() Mode {
	switch {
	case s == nil:
		return NotAdopted
	case strings.HasSuffix(ptr.Deref(s.Written.Service.Path, ""), PausedSuffix):
		return Paused
	}
	return Full
}

func endpointPath(crd, id string, mode Mode) string {
	if mode == Paused {
		return path.Join(PathPrefix, crd, id, PausedSuffix)
	}
	return path.Join(PathPrefix, crd, id)
}

// After a hand-back each replica converts a little longer, for API servers that have not noticed, and
// keeps the whole fence longer still. The difference covers replicas that learn of it at different times.
const (
	ConvertsAfterHandBack = 2 * time.Second
	FencedAfterHandBack   = 5 * time.Second
)

// ClientConfig returns where a stanza sends conversions, or nil if it calls no webhook.
func ClientConfig(conversion *apiextensionsv1.CustomResourceConversion) *apiextensionsv1.WebhookClientConfig {
	if conversion == nil || conversion.Webhook == nil {
		return nil
	}
	return conversion.Webhook.ClientConfig
}

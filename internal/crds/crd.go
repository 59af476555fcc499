// Package crds summarises CustomResourceDefinitions without their schemas, which are nearly all of
// their size.
package crds

import (
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
)

// Resource is the API resource of CRDs themselves.
var Resource = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// CRD is what lifeguard's decisions need of one.
type CRD struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Group           string
	Plural          string
	Kind            string
	Namespaced      bool
	// Established is false only for a CRD that has never been served, and so has no objects.
	Established bool
	Terminating bool
	Release     release.ID

	Storage string
	Served  []string
	Listed  []string
	Stored  []string

	// Webhook is where the CRD's owner sends conversions, adopted or not. It is nil for strategy None.
	Webhook *apiextensionsv1.WebhookClientConfig
	// Adoption is nil unless lifeguard has adopted the CRD.
	Adoption *stanza.Saved
	// Damage says why the adoption annotation cannot be read.
	Damage error
	// Overwritten means that someone has changed the stanza of an adopted CRD.
	Overwritten bool
	// Owned means that lifeguard is still among the field managers.
	Owned bool

	// Adopt and AllowDelete are the users' annotations.
	Adopt       string
	AllowDelete string
	// Rescue is set while the plugin wants the server to convert.
	Rescue string
}

// Summarise reduces a CRD.
func Summarise(full *apiextensionsv1.CustomResourceDefinition) *CRD {
	crd := &CRD{
		Name:            full.Name,
		UID:             full.UID,
		ResourceVersion: full.ResourceVersion,
		Group:           full.Spec.Group,
		Plural:          full.Spec.Names.Plural,
		Kind:            full.Spec.Names.Kind,
		Namespaced:      full.Spec.Scope == apiextensionsv1.NamespaceScoped,
		Established:     apihelpers.IsCRDConditionTrue(full, apiextensionsv1.Established),
		Terminating:     full.DeletionTimestamp != nil,
		Release:         release.Of(full),
		Stored:          full.Status.StoredVersions,
		Webhook:         stanza.ClientConfig(full.Spec.Conversion).DeepCopy(),
		Owned:           kube.HasOurManagedFields(full),
		Adopt:           full.Annotations[names.Adopt],
		AllowDelete:     full.Annotations[names.AllowDelete],
		Rescue:          full.Annotations[names.Rescue],
	}
	for _, version := range full.Spec.Versions {
		crd.Listed = append(crd.Listed, version.Name)
		if version.Served {
			crd.Served = append(crd.Served, version.Name)
		}
		if version.Storage {
			crd.Storage = version.Name
		}
	}
	if crd.Adoption, crd.Damage = stanza.Read(full); crd.Adoption != nil {
		crd.Overwritten = !crd.Adoption.Intact(full.Spec.Conversion)
		crd.Webhook = stanza.ClientConfig(&crd.Adoption.Original)
	}
	return crd
}

// Source lists CRDs in small pages: one can be over a megabyte, and several times that decoded.
func Source(clients *kube.Clients) kube.Source[*CRD] {
	return kube.NewSource(clients.CRDs, Summarise).Paged(10)
}

// Converts reports whether the API server ever calls a webhook for this CRD.
func (c *CRD) Converts() bool {
	other := func(version string) bool { return version != c.Storage }
	return c.Webhook != nil && (slices.ContainsFunc(c.Served, other) || slices.ContainsFunc(c.Stored, other))
}

// Service names the owner's conversion Service, if conversions depend on one.
func (c *CRD) Service() (types.NamespacedName, bool) {
	if !c.Converts() || c.Webhook.Service == nil {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: c.Webhook.Service.Namespace, Name: c.Webhook.Service.Name}, true
}

// At is the resource in one version.
func (c *CRD) At(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: c.Group, Version: version, Resource: c.Plural}
}

// Readable is the resource in the version least likely to need a conversion.
func (c *CRD) Readable() schema.GroupVersionResource {
	if len(c.Served) == 0 || slices.Contains(c.Served, c.Storage) {
		return c.At(c.Storage)
	}
	return c.At(c.Served[0])
}

// InAnyVersion calls read with one served version after another, for as long as it fails on a
// conversion. Without a webhook, objects can be read only in the version that they are stored in.
func (c *CRD) InAnyVersion(read func(schema.GroupVersionResource) error) error {
	first := c.Readable()
	err := read(first)
	for _, version := range c.Served {
		if observe.IsConversionFailure(err) && version != first.Version {
			err = read(c.At(version))
		}
	}
	return err
}

// ServesBesideStorage reports whether any version other than the storage version is served.
func (c *CRD) ServesBesideStorage() bool {
	return slices.ContainsFunc(c.Served, func(version string) bool { return version != c.Storage })
}

// AdoptionRequested reports whether a user or a rescue wants the CRD adopted, orphaned or not.
func (c *CRD) AdoptionRequested() bool { return c.Adopt == "true" || c.Rescue != "" }

// SameState reports whether two reads of a CRD agree in all that a decision rests on.
func (c *CRD) SameState(other *CRD) bool {
	renewed := *other
	renewed.ResourceVersion = c.ResourceVersion
	if c.Rescue != "" && other.Rescue != "" {
		renewed.Rescue = c.Rescue
	}
	return reflect.DeepEqual(c, &renewed)
}

// GroupKind is the kind of the CRD's objects.
func (c *CRD) GroupKind() schema.GroupKind { return schema.GroupKind{Group: c.Group, Kind: c.Kind} }

// AdoptionID is empty unless the CRD is adopted.
func (c *CRD) AdoptionID() string {
	if c.Adoption == nil {
		return ""
	}
	return c.Adoption.ID
}

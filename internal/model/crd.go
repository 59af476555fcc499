package model

import (
	"reflect"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The values of the adoption switch.
const (
	AdoptAlways = "true"
	AdoptNever  = "false"
)

// CRD is what decisions need of a CustomResourceDefinition. It lacks the schemas, which are nearly all
// of its size.
type CRD struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Group           string
	Plural          string
	Kind            string
	Namespaced      bool
	// BuiltIn means that this describes a kind which no CRD defines. Its Name is the resource's.
	BuiltIn bool
	// Established is false only for a CRD that has never been served, and so has no objects.
	Established     bool
	Terminating     bool
	DeletedAt       time.Time
	Marks           Marks
	OwnerReferences []metav1.OwnerReference

	// Storage is the version in which objects are written, and Stored are all in which some may be.
	Storage  string
	Stored   []string
	Served   []string
	Versions []string

	// Webhook is where the CRD's operator sends conversions, adopted or not. It is nil for strategy None.
	Webhook *apiextensionsv1.WebhookClientConfig
	// Adoption is nil unless lifeguard has adopted the CRD.
	Adoption *Adoption
	// AdoptionErr says why the adoption annotation cannot be read.
	AdoptionErr error
	// HasOurManagedFields means that lifeguard is still among the field managers.
	HasOurManagedFields bool

	// Adopt and AllowDelete are the users' annotations.
	Adopt       string
	AllowDelete string
	// Protected means that losing their operator harms its objects.
	Protected bool
	// AddOn means that its labels say that the platform manages it.
	AddOn bool
	// Rescue is set while the plugin wants the server to convert.
	Rescue string
}

// Adoption is the state of a CRD whose conversions go to lifeguard.
type Adoption struct {
	// ID is random. Views name it, so that one from another adoption is never believed.
	ID   string
	Mode AdoptionMode
	// Port and CABundle are those that lifeguard wrote.
	Port     int32
	CABundle []byte
	// Overwritten means that someone has changed the conversion stanza since.
	Overwritten bool
}

// AdoptionMode is how much lifeguard converts for a CRD.
type AdoptionMode int

// The modes.
const (
	NotAdopted AdoptionMode = iota
	// Paused converts to every version but the storage version. Kubernetes lists the objects of a
	// Terminating CRD in that one before it deletes any, so they can be read and saved meanwhile.
	Paused
	FullyAdopted
)

// AdoptionMode is NotAdopted for a CRD without an adoption.
func (c *CRD) AdoptionMode() AdoptionMode {
	if c.Adoption == nil {
		return NotAdopted
	}
	return c.Adoption.Mode
}

// AdoptionID is empty unless the CRD is adopted.
func (c *CRD) AdoptionID() string {
	if c.Adoption == nil {
		return ""
	}
	return c.Adoption.ID
}

// AdoptionRequested reports whether a user or a rescue wants the CRD adopted, orphaned or not.
func (c *CRD) AdoptionRequested() bool { return c.Adopt == AdoptAlways || c.Rescue != "" }

// NeedsHandBack reports whether an adoption has left anything on the CRD.
func (c *CRD) NeedsHandBack() bool {
	return c.Adoption != nil || c.AdoptionErr != nil || c.HasOurManagedFields
}

// Converts reports whether the API server ever calls a webhook for this CRD.
func (c *CRD) Converts() bool {
	storedElsewhere := slices.ContainsFunc(c.Stored, func(version string) bool { return version != c.Storage })
	return c.Webhook != nil && (c.ServesBesideStorage() || storedElsewhere)
}

// ServesBesideStorage reports whether any version other than the storage version is served.
func (c *CRD) ServesBesideStorage() bool {
	return slices.ContainsFunc(c.Served, func(version string) bool { return version != c.Storage })
}

// Service names the operator's conversion Service, if conversions depend on one.
func (c *CRD) Service() (types.NamespacedName, bool) {
	if !c.Converts() || c.Webhook.Service == nil {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: c.Webhook.Service.Namespace, Name: c.Webhook.Service.Name}, true
}

// GroupKind is the kind of the CRD's objects.
func (c *CRD) GroupKind() schema.GroupKind { return schema.GroupKind{Group: c.Group, Kind: c.Kind} }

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

// SameState reports whether two reads of a CRD agree in all that a decision rests on.
func (c *CRD) SameState(other *CRD) bool {
	renewed := *other
	renewed.ResourceVersion = c.ResourceVersion
	if c.Rescue != "" && other.Rescue != "" {
		renewed.Rescue = c.Rescue
	}
	return reflect.DeepEqual(c, &renewed)
}

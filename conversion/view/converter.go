// Package view converts custom resources between versions without knowing what they mean. A view is
// what fits the target's schema; where that differs from the original, an annotation carries the
// original, so that converting back is exact.
package view

import (
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
)

// Converter converts the objects of one CRD. It is safe for concurrent use.
type Converter struct {
	// Storage is the apiVersion in which the API server writes.
	Storage string
	// Mixed means that objects may be stored in other versions. Every view then names its origin, so
	// that the fence can tell which write would move an object to another version.
	Mixed bool
	// shapes are by apiVersion. Versions of equal shape share one pointer.
	shapes map[string]*shape
}

// NewConverter compiles a CRD's schemas.
func NewConverter(crd *apiextensionsv1.CustomResourceDefinition) *Converter {
	c := &Converter{shapes: map[string]*shape{}}
	for _, version := range crd.Spec.Versions {
		apiVersion := crd.Spec.Group + "/" + version.Name
		compiled := compileRoot(version.Schema, crd.Spec.PreserveUnknownFields)
		for _, earlier := range c.shapes {
			if reflect.DeepEqual(earlier, compiled) {
				compiled = earlier
			}
		}
		c.shapes[apiVersion] = compiled
		if version.Storage {
			c.Storage = apiVersion
			c.Mixed = slices.ContainsFunc(crd.Status.StoredVersions, func(stored string) bool { return stored != version.Name })
		}
	}
	return c
}

// Knows reports whether the CRD has a version.
func (c *Converter) Knows(apiVersion string) bool { return c.shapes[apiVersion] != nil }

// Interchangeable reports whether an object that is no view converts by its apiVersion alone.
func (c *Converter) Interchangeable(from, to string) bool {
	return from == to || !c.Mixed && c.shapes[from] == c.shapes[to]
}

// Convert turns o into its form in a version that the converter knows. It never fails, because one
// failure would fail a whole list.
func (c *Converter) Convert(o *Object, to, adoption string) {
	origin := o.OriginIn(adoption)
	if origin != nil && origin.TooLarge {
		// The original is out of reach, and the marker must stay for the fence to see.
		o.APIVersion = to
		o.Content, _ = c.shapes[to].fit(nil, o.Content)
		return
	}
	if origin != nil {
		o.Restore(origin)
	}
	from := o.APIVersion
	original := o.Content
	o.APIVersion = to
	if c.Interchangeable(from, to) {
		return
	}
	fitted, changed := c.shapes[to].fit(slices.Grow(o.spare[:0], len(original)), original)
	o.buffer, o.spare = fitted, o.buffer
	o.Content = fitted
	if !changed && !c.Mixed && c.fits(from, original) {
		return
	}
	remembered := Origin{Format: format, UID: o.uid, Adoption: adoption, APIVersion: from}
	if changed {
		remembered.Content = original
	}
	if o.hasAnnotation() {
		remembered.Displaced = new(o.Annotation())
	}
	o.remember(remembered)
}

// fits reports whether content is as its own version's schema would store it. A stored object that the
// schema no longer allows would not survive the way back without an annotation.
func (c *Converter) fits(apiVersion string, content []byte) bool {
	if !c.Knows(apiVersion) {
		return false
	}
	_, changed := c.shapes[apiVersion].fit(make([]byte, 0, len(content)), content)
	return !changed
}

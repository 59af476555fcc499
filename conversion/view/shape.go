package view

import (
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
)

// shape is the part of a schema that decides what the API server can hold in a version: what it
// prunes and defaults, and what its field manager can type. Value rules such as enums are left out,
// because converted objects are not validated and dropping such a value would mislead a reader.
type shape struct {
	// kind is the OpenAPI type, intOrString, or "" for any.
	kind     string
	nullable bool
	preserve bool
	embedded bool
	// preset is the default, with its own defaults applied.
	preset []byte

	properties map[string]*shape
	// defaulted are the names of the properties that have a default, sorted.
	defaulted  []string
	additional *shape

	items *shape
	set   bool
	keys  []string
}

const intOrString = "int-or-string"

// schemaless is what `additionalProperties: true` gives a value: the API server empties every
// object inside it.
var schemaless = func() *shape {
	s := &shape{nullable: true}
	s.items = s
	return s
}()

func compile(schema *apiextensionsv1.JSONSchemaProps, inPreservedList bool) *shape {
	s := &shape{
		kind:     schema.Type,
		nullable: schema.Nullable,
		preserve: inPreservedList || ptr.Deref(schema.XPreserveUnknownFields, false),
		embedded: schema.XEmbeddedResource,
		set:      ptr.Deref(schema.XListType, "") == "set",
		keys:     schema.XListMapKeys,
	}
	if schema.XIntOrString {
		s.kind = intOrString
	}
	if len(schema.Properties) > 0 {
		s.properties = make(map[string]*shape, len(schema.Properties))
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		s.properties[name] = compile(new(schema.Properties[name]), false)
		if s.properties[name].preset != nil {
			s.defaulted = append(s.defaulted, name)
		}
	}
	if additional := schema.AdditionalProperties; additional != nil {
		s.additional = schemaless
		if additional.Schema != nil {
			s.additional = compile(additional.Schema, false)
		}
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		s.items = compile(schema.Items.Schema, s.preserve)
	}
	if schema.Default != nil && len(schema.Default.Raw) > 0 {
		s.preset, _ = s.fit(nil, schema.Default.Raw)
	}
	return s
}

// compileRoot compiles a version's schema, without apiVersion, kind and metadata, which are not content.
func compileRoot(validation *apiextensionsv1.CustomResourceValidation, preserveAll bool) *shape {
	if preserveAll || validation == nil || validation.OpenAPIV3Schema == nil {
		return &shape{preserve: true}
	}
	root := *validation.OpenAPIV3Schema
	root.Properties = maps.Clone(root.Properties)
	root.XEmbeddedResource = false
	maps.DeleteFunc(root.Properties, func(name string, _ apiextensionsv1.JSONSchemaProps) bool { return isEnvelope(name) })
	return compile(&root, false)
}

func isEnvelope(name string) bool {
	return name == "apiVersion" || name == "kind" || name == "metadata"
}

// member returns the shape of an object's member. With no shape, kept says whether it stays as it is.
func (s *shape) member(quotedName []byte) (member *shape, kept bool) {
	if property := s.properties[string(rawjson.Unquote(quotedName))]; property != nil {
		return property, true
	}
	return s.additional, s.additional != nil || s.preserve
}

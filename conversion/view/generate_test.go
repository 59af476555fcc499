package view

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
)

type props = apiextensionsv1.JSONSchemaProps

// generator makes structural schemas and values. Few field names make versions collide often.
type generator struct{ *rand.Rand }

var fieldNames = []string{"a", "b", "c", "name", "kind", "metadata", `odd "<key>"`}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) scalarSchema() props {
	if g.oneIn(6) {
		return props{XIntOrString: true}
	}
	return props{Type: pick(g, "string", "integer", "number", "boolean")}
}

func (g generator) objectSchema(depth int) props {
	schema := props{Type: "object"}
	switch g.IntN(8) {
	case 0:
		schema.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(g.schema(depth - 1))}
		return schema
	case 1:
		schema.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true}
		return schema
	case 2:
		schema.XPreserveUnknownFields = new(true)
		schema.XEmbeddedResource = g.oneIn(2)
	}
	schema.Properties = map[string]props{}
	for _, name := range fieldNames {
		if g.oneIn(2) && (!schema.XEmbeddedResource || !isEnvelope(name)) {
			schema.Properties[name] = g.schema(depth - 1)
		}
	}
	return schema
}

func (g generator) schema(depth int) props {
	schema := g.scalarSchema()
	items := func(item props) *apiextensionsv1.JSONSchemaPropsOrArray {
		return &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &item}
	}
	switch choice := g.IntN(9); {
	case depth <= 0:
	case choice < 3:
		schema = g.objectSchema(depth)
	case choice == 3:
		schema = props{Type: "array", Items: items(g.schema(depth - 1))}
		if g.oneIn(4) {
			schema.XPreserveUnknownFields = new(true)
		}
	case choice == 4:
		schema = props{Type: "array", XListType: new("set"), Items: items(g.scalarSchema())}
	case choice == 5:
		key := pick(g, "a", "name")
		schema = props{Type: "array", XListType: new("map"), XListMapKeys: []string{key}, Items: items(props{
			Type: "object", Properties: map[string]props{key: g.scalarSchema(), "b": g.schema(depth - 1)},
		})}
	case choice == 6:
		schema = props{XPreserveUnknownFields: new(true)}
	}
	schema.Nullable = g.oneIn(6)
	if g.oneIn(5) {
		// The API server accepts only a default that fits.
		if raw, _ := compile(&schema, false).fit(nil, encode(g.value(&schema, 2))); raw != nil && string(raw) != "null" {
			schema.Default = &apiextensionsv1.JSON{Raw: raw}
		}
	}
	return schema
}

// value mostly follows the schema, which may be nil.
func (g generator) value(schema *props, depth int) any {
	if schema == nil || g.oneIn(12) {
		schema = &props{}
	}
	kind := schema.Type
	if kind == "" {
		kind = pick(g, "string", "integer", "number", "boolean", "null", "object", "array")
	}
	switch {
	case kind == "object" && depth > 0:
		object := map[string]any{}
		for _, name := range fieldNames {
			if property, known := schema.Properties[name]; known && !g.oneIn(4) {
				object[name] = g.value(&property, depth-1)
			} else if g.oneIn(4) {
				object[name] = g.value(nil, depth-1)
			}
		}
		return object
	case kind == "array" && depth > 0:
		list := make([]any, g.IntN(4))
		for i := range list {
			list[i] = g.value(nil, depth-1)
			if schema.Items != nil {
				list[i] = g.value(schema.Items.Schema, depth-1)
			}
		}
		return list
	}
	return g.scalar(kind)
}

func (g generator) scalar(kind string) any {
	switch kind {
	case "integer":
		return pick[int64](g, 0, 1, -7, 1<<53+1, 1<<63-1)
	case "number":
		return pick(g, 0.5, -1e-9, 1e300)
	case "boolean":
		return g.oneIn(2)
	case "null":
		return nil
	}
	return pick(g, "", "x", "y", "\"\\\n\u2028<é😀>")
}

func (g generator) crd() *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Spec.Group = "example.com"
	spec := g.objectSchema(4)
	for i := range 3 {
		if !g.oneIn(4) {
			spec = g.objectSchema(4)
		}
		name := fmt.Sprintf("v%d", i+1)
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: name, Storage: i == 0,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &props{Type: "object", Properties: map[string]props{"spec": spec}}},
		})
		if i == 0 || g.oneIn(4) {
			crd.Status.StoredVersions = append(crd.Status.StoredVersions, name)
		}
	}
	return crd
}

func encode(value any) []byte {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return raw
}

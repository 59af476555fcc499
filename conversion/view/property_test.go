package view

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	conversions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decode(raw []byte) (object map[string]any) {
	err := json.Unmarshal(raw, &object)
	return must(object, err)
}

// convert goes through JSON both ways, as a review does.
func convert(c *Converter, object map[string]any, to string) map[string]any {
	parsed := must(Parse(encode(object)))
	c.Convert(parsed, to, "adoption")
	return decode(parsed.AppendTo(nil))
}

func structuralOf(schema *props) *structural.Structural {
	internal := &apiextensions.JSONSchemaProps{}
	err := conversions.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, internal, nil)
	return must(structural.NewStructural(must(internal, err)))
}

// admitted is the object after the API server's own pruning and defaulting.
func admitted(object map[string]any, schema *structural.Structural) map[string]any {
	object = runtime.DeepCopyJSON(object)
	pruning.Prune(object, schema, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, schema)
	_ = objectmeta.Coerce(nil, object, schema, false, true)
	defaulting.Default(object, schema)
	return object
}

func TestEveryChainReturnsTheOriginalAndEveryViewIsStable(t *testing.T) {
	views := 0
	for seed := range uint64(3000) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		crd := g.crd()
		converter := NewConverter(crd)
		from := pick(g, crd.Spec.Versions...)
		home := "example.com/" + from.Name
		spec := from.Schema.OpenAPIV3Schema.Properties["spec"]
		metadata := map[string]any{"name": "n", "uid": "u"}
		if g.oneIn(3) {
			metadata["annotations"] = map[string]any{pick(g, "note", names.Original): `{"format":1,"uid":"u","adoption":"earlier","apiVersion":"x"}`}
		}
		original := admitted(map[string]any{"apiVersion": home, "kind": "K", "metadata": metadata, "spec": g.value(&spec, 5)}, structuralOf(from.Schema.OpenAPIV3Schema))

		current := original
		for range 1 + g.IntN(4) {
			version := pick(g, crd.Spec.Versions...)
			to := "example.com/" + version.Name
			schema := structuralOf(version.Schema.OpenAPIV3Schema)
			current = convert(converter, current, to)
			if diff := cmp.Diff(admitted(current, schema), current); diff != "" {
				t.Fatalf("seed %d: the API server would change the view:\n%s", seed, diff)
			}
			if diff := cmp.Diff(convert(converter, original, to)["spec"], current["spec"]); diff != "" {
				t.Fatalf("seed %d: the view depends on the way there:\n%s", seed, diff)
			}
			if origin := must(Parse(encode(current))).OriginIn("adoption"); origin != nil {
				views++
				if len(listtype.ValidateListSetsAndMaps(nil, schema, current)) > 0 {
					t.Fatalf("seed %d: the view repeats a list key: %s", seed, encode(current))
				}
			}
		}
		if diff := cmp.Diff(original, convert(converter, current, home)); diff != "" {
			t.Fatalf("seed %d: the chain did not come back:\n%s", seed, diff)
		}
	}
	if views < 1000 {
		t.Errorf("only %d conversions gave a view, so little was tested", views)
	}
}

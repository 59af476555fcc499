package view

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

func renamed() *Converter {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	return NewConverter(must(crd, yaml.Unmarshal([]byte(`
spec:
  group: g
  versions:
  - {name: v1, storage: true, schema: {openAPIV3Schema: {type: object, properties: {old: {type: string}}}}}
  - {name: v2, schema: {openAPIV3Schema: {type: object, properties: {new: {type: string, default: d}}}}}
`), crd)))
}

// Views can be stored, so this text must stay readable for good.
const formatOne = `{"format":1,"uid":"u","adoption":"adoption","apiVersion":"g/v1","content":{"old":"value"}}`

func annotated(annotation string) map[string]any {
	return map[string]any{"apiVersion": "g/v2", "new": "d", "metadata": map[string]any{"uid": "u", "annotations": map[string]any{names.Original: annotation}}}
}

func TestTheAnnotationsFormat(t *testing.T) {
	original := decode([]byte(`{"apiVersion":"g/v1","metadata":{"uid":"u"},"old":"value"}`))
	if diff := cmp.Diff(annotated(formatOne), convert(renamed(), original, "g/v2")); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(original, convert(renamed(), annotated(formatOne), "g/v1")); diff != "" {
		t.Error(diff)
	}
}

func TestAnAnnotationIsBelievedOnlyForItsObjectAndAdoption(t *testing.T) {
	for _, change := range [][2]string{
		{`"uid":"u"`, `"uid":"other"`}, {`"adoption":"adoption"`, `"adoption":"other"`}, {`"format":1`, `"format":2`},
		{`"old":"value"`, `"old":"value","metadata":{}`}, {`{"old":"value"}`, `["old"]`}, {`}}`, `}`},
	} {
		if got := convert(renamed(), annotated(strings.Replace(formatOne, change[0], change[1], 1)), "g/v1"); got["old"] != nil {
			t.Errorf("with %s it was believed", change[1])
		}
	}
}

func TestAViewAlwaysFitsTheAnnotationLimit(t *testing.T) {
	const limit = validation.TotalAnnotationSizeLimitB
	fits := limit - len(names.Original) - len(formatOne) + len("value")
	for _, tc := range []struct {
		content, note int
		tooLarge      bool
	}{{fits, 0, false}, {fits + 1, 0, true}, {1000, limit - 1000, true}, {1, limit - len("n"), true}} {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "g/v1", "old": strings.Repeat("x", tc.content)}}
		object.SetUID("u")
		if tc.note > 0 {
			object.SetAnnotations(map[string]string{"n": strings.Repeat("x", tc.note)})
		}
		object.Object = convert(renamed(), object.Object, "g/v2")
		if err := validation.ValidateAnnotationsSize(object.GetAnnotations()); err != nil {
			t.Errorf("%+v: %v", tc, err)
		}
		back := must(Parse(encode(convert(renamed(), object.Object, "g/v1")))).Origin()
		if marked := back != nil && back.TooLarge; marked != tc.tooLarge {
			t.Errorf("%+v: after the way back, marked is %t", tc, marked)
		}
	}
}

func FuzzAnnotation(f *testing.F) {
	f.Add(formatOne)
	f.Add(`{"format":1,"uid":"u","adoption":"adoption","apiVersion":"g/v9","tooLarge":true,"displaced":"x"}`)
	converter := renamed()
	f.Fuzz(func(t *testing.T, annotation string) {
		for _, to := range []string{"g/v1", "g/v2"} {
			object := must(Parse(encode(annotated(annotation))))
			converter.Convert(object, to, "adoption")
			out := object.AppendTo(nil)
			if again := must(Parse(out)); again.APIVersion != to || again.uid != "u" || !bytes.Equal(again.Content, object.Content) {
				t.Fatalf("the annotation reached outside the content: %s", out)
			}
		}
	})
}

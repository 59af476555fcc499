package objects

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
)

// Content is an object without its apiVersion, kind, metadata and status.
func Content(object *Object) map[string]any {
	content := maps.Clone(object.Object)
	for _, key := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, key)
	}
	return content
}

// ViewIn returns what fits of an object in a version, without the annotation that leads back. It
// reports false if the CRD lacks the version.
func ViewIn(object *Object, apiVersion string, converter *view.Converter) (*Object, bool) {
	raw, err := (&Object{Object: Content(object)}).MarshalJSON()
	if err != nil || !converter.Knows(apiVersion) {
		return nil, false
	}
	parsed, err := view.Parse(raw)
	if err != nil {
		return nil, false
	}
	parsed.APIVersion = object.GetAPIVersion()
	converter.Convert(parsed, apiVersion, "")
	fitted := &Object{}
	err = json.Unmarshal(parsed.Content, &fitted.Object)
	fitted.SetAPIVersion(apiVersion)
	return fitted, err == nil
}

// IsViewOf reports whether an object has just the content that the converter makes of an original. If
// not, it was edited, and putting the original in its place would lose that.
func IsViewOf(object, original *Object, converter *view.Converter) bool {
	expected, ok := ViewIn(original, object.GetAPIVersion(), converter)
	return ok && reflect.DeepEqual(Content(expected), Content(object))
}

// Contains reports whether whole has every value of part. It may have more, such as defaults.
func Contains(whole, part any) bool {
	switch part := part.(type) {
	case nil:
		return true
	case map[string]any:
		members, _ := whole.(map[string]any)
		for key, value := range part {
			if !Contains(members[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		return slices.EqualFunc(items, part, Contains)
	}
	return reflect.DeepEqual(whole, part)
}

package fence

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

const adoptionID = "id"

// newConverter is for widgets whose storage version v1 has a size, and whose v2 has a colour instead.
func newConverter(storedVersions ...string) *view.Converter {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Spec.Group = sample.Group
	crd.Status.StoredVersions = storedVersions
	for version, fields := range map[string][]string{"v1": {"size"}, "v2": {"colour"}} {
		spec := apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"note": {Type: "string"}}}
		for _, field := range fields {
			spec.Properties[field] = apiextensionsv1.JSONSchemaProps{Type: "string"}
		}
		root := &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"spec": spec}}
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version, Storage: version == "v1", Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root},
		})
	}
	return view.NewConverter(crd)
}

// stored is an object in etcd.
type stored struct {
	version  string
	large    bool
	deleting bool
}

// readThrough is the object as a client gets it in a version.
func (s stored) readThrough(t *testing.T, converter *view.Converter, version string) *unstructured.Unstructured {
	t.Helper()
	value := "x"
	if s.large {
		// Random, so that it does not compress.
		noise := make([]byte, 400<<10)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		value = base64.StdEncoding.EncodeToString(noise)
	}
	field := map[string]string{"v1": "size", "v2": "colour"}[s.version]
	parsed, err := view.Parse(fmt.Appendf(nil,
		`{"apiVersion":"example.com/%s","kind":"Widget","metadata":{"name":"w","uid":"u","finalizers":["a","b"]},"spec":{%q:%q}}`, s.version, field, value))
	if err != nil {
		t.Fatal(err)
	}
	converter.Convert(parsed, sample.Group+"/"+version, adoptionID)
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(parsed.AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	if s.deleting {
		object.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
	}
	return object
}

// edit is a kind of write. change alters the object; a nil change is a delete.
type edit struct {
	change      func(*unstructured.Unstructured)
	subresource string
}

var (
	editContent  = edit{change: func(o *unstructured.Unstructured) { o.Object["spec"].(map[string]any)["note"] = "new" }}
	editMetadata = edit{change: func(o *unstructured.Unstructured) { o.SetFinalizers([]string{"a"}) }}
	lastRemoval  = edit{change: func(o *unstructured.Unstructured) { o.SetFinalizers(nil) }}
	scale        = edit{change: func(*unstructured.Unstructured) {}, subresource: "scale"}
	deletion     = edit{}
)

func (e edit) write(t *testing.T, object *unstructured.Unstructured) *write {
	t.Helper()
	encode := func() runtime.RawExtension {
		raw, err := object.MarshalJSON()
		if err != nil {
			t.Fatal(err)
		}
		return runtime.RawExtension{Raw: raw}
	}
	request := &webhook.Request{Operation: admissionv1.Delete, SubResource: e.subresource, OldObject: encode()}
	request.Resource.Version = object.GroupVersionKind().Version
	if e.change != nil {
		e.change(object)
		request.Operation = admissionv1.Update
		request.Object = encode()
	}
	w, err := readWrite(request)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// The rows are those of the table in docs/how-it-works.md.
func TestTheFencesTable(t *testing.T) {
	current := stored{version: "v1"}
	older := stored{version: "v2"}
	olderDeleting := stored{version: "v2", deleting: true}
	large := stored{version: "v1", large: true}
	largeOlder := stored{version: "v2", large: true}
	for name, tc := range map[string]struct {
		object stored
		edit   edit
		// want is the rule that refuses it through the storage version, and through the other.
		want [2]rule
	}{
		"current: content":                  {current, editContent, [2]rule{noRule, crossesVersions}},
		"current: scale":                    {current, scale, [2]rule{noRule, crossesVersions}},
		"current: metadata":                 {current, editMetadata, [2]rule{noRule, noRule}},
		"current: delete":                   {current, deletion, [2]rule{noRule, noRule}},
		"older: content":                    {older, editContent, [2]rule{movesToStorageVersion, movesToStorageVersion}},
		"older: metadata":                   {older, editMetadata, [2]rule{movesToStorageVersion, movesToStorageVersion}},
		"older: delete":                     {older, deletion, [2]rule{noRule, noRule}},
		"older, being deleted: metadata":    {olderDeleting, editMetadata, [2]rule{noRule, noRule}},
		"older, being deleted: content":     {olderDeleting, editContent, [2]rule{movesToStorageVersion, movesToStorageVersion}},
		"large: content":                    {large, editContent, [2]rule{noRule, crossesVersions}},
		"large: metadata":                   {large, editMetadata, [2]rule{noRule, tooLargeThroughView}},
		"large: delete, with a finalizer":   {large, deletion, [2]rule{noRule, tooLargeThroughView}},
		"large and older: metadata":         {largeOlder, editMetadata, [2]rule{tooLargeToStore, tooLargeToStore}},
		"large and older: delete":           {largeOlder, deletion, [2]rule{tooLargeToStore, tooLargeToStore}},
		"large and older: its last removal": {stored{version: "v2", large: true, deleting: true}, lastRemoval, [2]rule{noRule, noRule}},
	} {
		converter := newConverter("v1", "v2")
		for i, version := range []string{"v1", "v2"} {
			w := tc.edit.write(t, tc.object.readThrough(t, converter, version))
			if got, _ := w.brokenRule(sample.CRD(sample.Converting), converter, adoptionID); got != tc.want[i] {
				t.Errorf("%s, through %s: got rule %d, want %d", name, version, got, tc.want[i])
			}
		}
	}
}

func TestARefusalSaysWhereToWrite(t *testing.T) {
	converter := newConverter("v1")
	w := editContent.write(t, stored{version: "v1"}.readThrough(t, converter, "v2"))
	want := "the conversion webhook of widgets.example.com is gone, and content cannot cross versions without it. Write through v1 (widgets.v1.example.com)"
	if got := w.objection(sample.CRD(sample.Converting), converter, adoptionID); got != want {
		t.Errorf("got %q", got)
	}
}

func TestOnlyLifeguardWritesTheViewAnnotation(t *testing.T) {
	plant := edit{change: func(o *unstructured.Unstructured) { o.SetAnnotations(map[string]string{names.Original: "{}"}) }}
	remove := edit{change: func(o *unstructured.Unstructured) { o.SetAnnotations(nil) }}
	for name, tc := range map[string]struct {
		through, adoption string
		edit              edit
		refused           bool
	}{
		"left as it is":                  {"v2", adoptionID, editMetadata, false},
		"planted":                        {"v1", adoptionID, plant, true},
		"changed":                        {"v2", adoptionID, plant, true},
		"removed":                        {"v2", adoptionID, remove, true},
		"removed, from another adoption": {"v2", "later", remove, false},
	} {
		w := tc.edit.write(t, stored{version: "v1"}.readThrough(t, newConverter("v1"), tc.through))
		if got := w.annotationObjection(tc.adoption); (got != "") != tc.refused {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

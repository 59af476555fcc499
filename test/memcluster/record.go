package memcluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
)

// scheme has the Go types of the built-in kinds.
var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(s))
	utilruntime.Must(apiextensionsv1.AddToScheme(s))
	return s
}()

// record is one revision of an object. It never changes, so each of its encodings is made at most once.
type record struct {
	*unstructured.Unstructured
	whole, metadata func() []byte
	// typed is only for a built-in kind.
	typed func() runtime.Object
}

func newRecord(object *unstructured.Unstructured) *record {
	return &record{
		Unstructured: object,
		whole:        sync.OnceValue(func() []byte { return mustEncode(object.Object) }),
		metadata: sync.OnceValue(func() []byte {
			return mustEncode(map[string]any{
				"apiVersion": metav1.SchemeGroupVersion.String(), "kind": "PartialObjectMetadata", "metadata": object.Object["metadata"],
			})
		}),
		typed: sync.OnceValue(func() runtime.Object {
			typed, err := toTyped(object)
			utilruntime.Must(err) // The object was converted in the same way before it was stored.
			return typed
		}),
	}
}

func (r *record) key() string { return keyOf(r.GetNamespace(), r.GetName()) }

// in returns the object in another version, converted as by the strategy None. It shares the record's content.
func (r *record) in(version schema.GroupVersion) *unstructured.Unstructured {
	if r.GetAPIVersion() == version.String() {
		return r.Unstructured
	}
	converted := &unstructured.Unstructured{Object: maps.Clone(r.Object)}
	converted.SetAPIVersion(version.String())
	return converted
}

// encodeFor returns the object in the form that a request asks for.
func (r *record) encodeFor(request Request) []byte {
	version := request.Resource.GroupVersion()
	switch {
	case request.metadataOnly:
		return r.metadata()
	case r.GetAPIVersion() == version.String():
		return r.whole()
	}
	return mustEncode(r.in(version).Object)
}

// mustEncode is for values that were decoded from JSON, or are API types.
func mustEncode(value any) []byte {
	encoded, err := json.Marshal(value)
	utilruntime.Must(err)
	return encoded
}

func toTyped(object *unstructured.Unstructured) (runtime.Object, error) {
	typed, err := scheme.New(object.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
}

// protobufMagic starts every body in Kubernetes' protobuf encoding.
var protobufMagic = []byte("k8s\x00")

// decodeInto reads JSON or protobuf into an API type.
func decodeInto(body []byte, into runtime.Object) error {
	envelope, isProtobuf := bytes.CutPrefix(body, protobufMagic)
	if !isProtobuf {
		return utiljson.Unmarshal(body, into)
	}
	var unknown runtime.Unknown
	if err := unknown.Unmarshal(envelope); err != nil {
		return err
	}
	message, hasProtobuf := into.(interface{ Unmarshal([]byte) error })
	if !hasProtobuf {
		return fmt.Errorf("%T has no protobuf encoding", into)
	}
	return message.Unmarshal(unknown.Raw)
}

// decodeObject reads an object of a kind. A built-in kind passes through its Go type, which drops unknown
// fields, and gets its defaults.
func decodeObject(body []byte, gvk schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	typed, err := scheme.New(gvk)
	if runtime.IsNotRegisteredError(err) {
		err = utiljson.Unmarshal(body, &object.Object)
	} else if err = decodeInto(body, typed); err == nil {
		setDefaults(typed)
		object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	if err != nil {
		return nil, fmt.Errorf("reading a %s: %w", gvk.Kind, err)
	}
	object.SetGroupVersionKind(gvk)
	return object, nil
}

// mustUnstructured is for a pointer to an API type.
func mustUnstructured(typed any) map[string]any {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	utilruntime.Must(err)
	return content
}

package objects

import (
	"encoding/json/v2"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
)

// Named is whatever has an object's name.
type Named interface {
	GetNamespace() string
	GetName() string
}

// Any is an Object, a Packed or a Shelved.
type Any interface {
	Named
	GroupVersionKind() schema.GroupVersionKind
}

// Packed is a whole object, without managedFields, of which only the metadata is decoded. An Object takes up to twenty
// times the memory. Its fields are for reading: the JSON does not follow them.
type Packed struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	json []byte
}

// Parse packs a copy of an object's JSON, which must be valid.
func Parse(raw []byte) (*Packed, error) {
	return pack(rawjson.WithoutMetadata(nil, raw, "managedFields"))
}

func pack(plain []byte) (*Packed, error) {
	p := &Packed{json: plain}
	for name, value := range rawjson.Members(plain) {
		switch string(rawjson.Unquote(name)) {
		case "apiVersion":
			p.APIVersion = string(rawjson.Unquote(value))
		case "kind":
			p.Kind = string(rawjson.Unquote(value))
		case "metadata":
			if err := json.Unmarshal(value, &p.ObjectMeta); err != nil {
				return nil, fmt.Errorf("reading an object's metadata: %w", err)
			}
		}
	}
	return p, nil
}

// Pack is the reverse of Unpack.
func Pack(object *Object) (*Packed, error) {
	raw, err := object.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", Name(object), err)
	}
	return Parse(raw)
}

// JSON is the object. The caller must not change it.
func (p *Packed) JSON() []byte { return p.json }

// Size is the length of that.
func (p *Packed) Size() int { return len(p.json) }

// Unpack decodes all of the object.
func (p *Packed) Unpack() (*Object, error) {
	object := &Object{}
	// Not UnmarshalJSON, which would take an object with a field "items" apart.
	if err := utiljson.Unmarshal(p.JSON(), &object.Object); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", Name(p), err)
	}
	return object, nil
}

// DeepCopyObject shares the JSON, which never changes.
func (p *Packed) DeepCopyObject() runtime.Object {
	clone := *p
	p.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

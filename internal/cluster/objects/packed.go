package objects

import (
	"fmt"
	"unique"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
)

// Any is an Object or a Packed.
type Any interface {
	metav1.Object
	GroupVersionKind() schema.GroupVersionKind
}

// Packed is a whole object, without managedFields, of which only the metadata is decoded. An Object takes up to twenty
// times the memory. Its fields are for reading: the JSON does not follow them.
type Packed struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	block    *block
	from, to int32
}

// Parse packs a copy of an object's JSON, which must be valid.
func Parse(raw []byte) (*Packed, error) {
	plain := rawjson.WithoutMetadata(nil, raw, "managedFields")
	p := &Packed{block: &block{plain: plain}, to: int32(len(plain))}
	for name, value := range rawjson.Members(plain) {
		switch string(rawjson.Unquote(name)) {
		case "apiVersion":
			p.APIVersion = shared(string(rawjson.Unquote(value)))
		case "kind":
			p.Kind = shared(string(rawjson.Unquote(value)))
		case "metadata":
			if err := json.Unmarshal(value, &p.ObjectMeta); err != nil {
				return nil, fmt.Errorf("reading an object's metadata: %w", err)
			}
			p.Namespace = shared(p.Namespace)
		}
	}
	return p, nil
}

// shared returns the one copy of a text that many objects have.
func shared(text string) string { return unique.Make(text).Value() }

// Pack is the reverse of Unpack.
func Pack(object *Object) (*Packed, error) {
	raw, err := object.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", Name(object), err)
	}
	return Parse(raw)
}

// JSON is the object. The caller must not change it.
func (p *Packed) JSON() []byte { return p.block.bytes()[p.from:p.to:p.to] }

// Size is the length of that.
func (p *Packed) Size() int { return int(p.to - p.from) }

// Unpack decodes all of the object.
func (p *Packed) Unpack() (*Object, error) {
	object := &Object{}
	// Not UnmarshalJSON, which would take an object with a field "items" apart.
	if err := utiljson.Unmarshal(p.JSON(), &object.Object); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", Name(p), err)
	}
	return object, nil
}

// UnpackAll decodes some objects.
func UnpackAll(all []*Packed) ([]*Object, error) {
	unpacked := make([]*Object, len(all))
	for i, p := range all {
		var err error
		if unpacked[i], err = p.Unpack(); err != nil {
			return nil, err
		}
	}
	return unpacked, nil
}

// DeepCopyObject shares the JSON, which never changes.
func (p *Packed) DeepCopyObject() runtime.Object {
	clone := *p
	p.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

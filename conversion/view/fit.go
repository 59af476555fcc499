package view

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
)

// fit appends what fits the shape of a valid JSON value, with the shape's defaults applied, and
// reports whether that differs from the value.
func (s *shape) fit(out, value []byte) (_ []byte, changed bool) {
	f := fitter{in: rawjson.At(value), out: out}
	f.value(s)
	return f.out, f.changed
}

// fitter copies JSON, and leaves out what does not fit a shape.
type fitter struct {
	in      rawjson.Cursor
	out     []byte
	changed bool
}

// value reads one value, and reports whether it appended anything for it. A nil shape keeps all.
func (f *fitter) value(s *shape) bool {
	kind := f.in.Peek()
	switch {
	case s == nil:
	case kind == '{' && (s.kind == "object" || s.kind == ""):
		if !s.preserve || s.embedded || s.properties != nil || s.additional != nil {
			f.object(s)
			return true
		}
	case kind == '[' && (s.kind == "array" || s.kind == ""):
		if s.items != nil {
			f.array(s)
			return true
		}
	default:
		return f.leaf(s, kind)
	}
	f.out = append(f.out, f.in.Value()...)
	return true
}

// leaf is value for a scalar, and for anything of the wrong kind. A null that does not fit takes the default.
func (f *fitter) leaf(s *shape, kind byte) bool {
	value := f.in.Value()
	if s.accepts(kind, value) {
		f.out = append(f.out, value...)
		return true
	}
	f.changed = true
	if kind == 'n' {
		f.out = append(f.out, s.preset...)
	}
	return kind == 'n' && s.preset != nil
}

// accepts reports whether a scalar fits the shape.
func (s *shape) accepts(kind byte, value []byte) bool {
	switch kind {
	case 'n':
		return s.nullable
	case '"':
		return s.kind == "string" || s.kind == intOrString || s.kind == ""
	case 't', 'f':
		return s.kind == "boolean" || s.kind == ""
	case '{', '[':
		return false
	default:
		return s.kind == "number" || s.kind == "" || (s.kind == "integer" || s.kind == intOrString) && !bytes.ContainsAny(value, ".eE")
	}
}

func (f *fitter) object(s *shape) {
	f.out = append(f.out, '{')
	given := make([]bool, len(s.defaulted))
	for f.in.Enter(); f.in.More(); {
		name := f.in.Value()
		start := len(f.out)
		f.out = rawjson.Member(f.out, name, nil)
		member, kept := s.member(name)
		switch {
		case s.embedded && isEnvelope(string(rawjson.Unquote(name))):
			kept = f.envelope(string(rawjson.Unquote(name)))
		case kept:
			kept = f.value(member)
		default:
			f.in.Value()
		}
		if !kept {
			f.out = f.out[:start]
			f.changed = true
		} else if len(given) > 0 {
			if i, found := slices.BinarySearch(s.defaulted, string(rawjson.Unquote(name))); found {
				given[i] = true
			}
		}
	}
	for i, name := range s.defaulted {
		if !given[i] {
			f.out = append(append(rawjson.Quote(rawjson.Comma(f.out), name), ':'), s.properties[name].preset...)
			f.changed = true
		}
	}
	f.out = append(f.out, '}')
}

// envelope reads the apiVersion, kind or metadata of an embedded resource. A malformed one would
// make the API server fail the whole conversion.
func (f *fitter) envelope(name string) bool {
	if name != "metadata" {
		return f.value(&shape{kind: "string"})
	}
	var metadata map[string]any
	if json.Unmarshal(f.in.Value(), &metadata) != nil || metadata == nil {
		return false
	}
	before, _ := json.Marshal(metadata)
	holder := map[string]any{name: metadata}
	if objectmeta.Coerce(nil, holder, nil, true, true) != nil {
		return false
	}
	after, _ := json.Marshal(holder[name])
	f.out = append(f.out, after...)
	f.changed = f.changed || !bytes.Equal(before, after)
	return true
}

func (f *fitter) array(s *shape) {
	f.out = append(f.out, '[')
	var seen map[string]bool
	if s.set || len(s.keys) > 0 {
		seen = map[string]bool{}
	}
	for f.in.Enter(); f.in.More(); {
		start := len(f.out)
		f.out = rawjson.Comma(f.out)
		item := len(f.out)
		kept := f.value(s.items)
		if kept && seen != nil {
			// An item that the field manager cannot identify makes it wipe managedFields.
			key, complete := s.identify(f.out[item:])
			kept = complete && !seen[key]
			seen[key] = true
		}
		if !kept {
			f.out = f.out[:start]
			f.changed = true
		}
	}
	f.out = append(f.out, ']')
}

// identify returns what tells an item of a set or a list-map from the others.
func (s *shape) identify(item []byte) (key string, complete bool) {
	if s.set {
		value := jsontext.Value(bytes.Clone(item))
		err := value.Format(jsontext.ReorderRawObjects(true))
		return string(value), err == nil && value.Kind() != 'n'
	}
	for _, wanted := range s.keys {
		value := memberOf(item, wanted)
		if value == nil {
			return "", false
		}
		key += string(value) + ","
	}
	return key, true
}

// memberOf returns the value of a member of an object, or nil if it is missing or null.
func memberOf(object []byte, wanted string) []byte {
	for name, value := range rawjson.Members(object) {
		if string(rawjson.Unquote(name)) == wanted && string(value) != "null" {
			return value
		}
	}
	return nil
}

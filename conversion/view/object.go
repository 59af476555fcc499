package view

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Object is a custom resource, split into what conversion treats differently.
type Object struct {
	APIVersion string
	// Content is a JSON object of everything but apiVersion, kind and metadata.
	Content []byte

	kind []byte
	uid  string
	// metadata is an open JSON object of all members but the annotations.
	metadata    []byte
	annotations map[string]string
	// remembered means that the view annotation was encoded here, and so is valid JSON.
	remembered bool
}

// Parse splits a JSON object. It takes any object, also one without metadata.
func Parse(raw []byte) (*Object, error) {
	if err := rawjson.ValidateObject(raw); err != nil {
		return nil, err
	}
	return ParseValid(raw), nil
}

// ParseValid is Parse for an object that has been validated.
func ParseValid(raw []byte) *Object {
	o := &Object{Content: append(make([]byte, 0, len(raw)), '{'), metadata: []byte{'{'}}
	for name, value := range rawjson.Members(raw) {
		switch string(rawjson.Unquote(name)) {
		case "apiVersion":
			o.APIVersion = string(rawjson.Unquote(value))
		case "kind":
			o.kind = value
		case "metadata":
			o.parseMetadata(value)
		default:
			o.Content = rawjson.Member(o.Content, name, value)
		}
	}
	o.Content = append(o.Content, '}')
	return o
}

// parseMetadata takes the annotations out of the metadata. The API server coerces metadata before any
// conversion, so a malformed part counts as missing.
func (o *Object) parseMetadata(metadata []byte) {
	o.metadata = slices.Grow(o.metadata, len(metadata))
	for name, value := range rawjson.Members(metadata) {
		switch string(rawjson.Unquote(name)) {
		case "annotations":
			_ = json.Unmarshal(value, &o.annotations)
			continue
		case "uid":
			o.uid = string(rawjson.Unquote(value))
		}
		o.metadata = rawjson.Member(o.metadata, name, value)
	}
}

// Annotation is the text of the view annotation, whoever wrote it, or "".
func (o *Object) Annotation() string { return o.annotations[names.Original] }

func (o *Object) annotate(value *string) {
	o.remembered = false
	if value == nil {
		delete(o.annotations, names.Original)
		return
	}
	if o.annotations == nil {
		o.annotations = map[string]string{}
	}
	o.annotations[names.Original] = *value
}

// AppendTo appends the object as JSON. It always has metadata, which the API server demands.
func (o *Object) AppendTo(out []byte) []byte {
	out = rawjson.Quote(append(out, `{"apiVersion":`...), o.APIVersion)
	if o.kind != nil {
		out = append(append(out, `,"kind":`...), o.kind...)
	}
	out = append(append(out, `,"metadata":`...), o.metadata...)
	if len(o.annotations) > 0 {
		out = append(rawjson.Comma(out), `"annotations":{`...)
		for _, key := range slices.Sorted(maps.Keys(o.annotations)) {
			out = append(rawjson.Quote(rawjson.Comma(out), key), ':')
			if o.remembered && key == names.Original {
				out = rawjson.QuoteValid(out, o.annotations[key])
			} else {
				out = rawjson.Quote(out, o.annotations[key])
			}
		}
		out = append(out, '}')
	}
	out = append(out, '}')
	if members := o.Content[1 : len(o.Content)-1]; len(members) > 0 {
		out = append(append(out, ','), members...)
	}
	return append(out, '}')
}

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
}

// Parse splits a JSON object. It takes any object, also one without metadata.
func Parse(raw []byte) (*Object, error) {
	o := &Object{Content: append(make([]byte, 0, len(raw)), '{'), metadata: []byte{'{'}}
	err := rawjson.Members(raw, func(name, value []byte) {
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
	})
	o.Content = append(o.Content, '}')
	return o, err
}

// parseMetadata takes the annotations out of the metadata. The API server coerces metadata before any
// conversion, so a malformed part counts as missing.
func (o *Object) parseMetadata(metadata []byte) {
	_ = rawjson.Members(metadata, func(name, value []byte) {
		switch string(rawjson.Unquote(name)) {
		case "annotations":
			_ = json.Unmarshal(value, &o.annotations)
			return
		case "uid":
			o.uid = string(rawjson.Unquote(value))
		}
		o.metadata = rawjson.Member(o.metadata, name, value)
	})
}

// Annotation is the text of the view annotation, whoever wrote it, or "".
func (o *Object) Annotation() string { return o.annotations[names.Original] }

func (o *Object) annotate(value *string) {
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
			out = rawjson.Quote(append(rawjson.Quote(rawjson.Comma(out), key), ':'), o.annotations[key])
		}
		out = append(out, '}')
	}
	out = append(out, '}')
	if members := o.Content[1 : len(o.Content)-1]; len(members) > 0 {
		out = append(append(out, ','), members...)
	}
	return append(out, '}')
}

package view

import (
	"bytes"
	"encoding/json/v2"
	"maps"
	"slices"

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
	// remembered is the view annotation if it was encoded here, and so is valid JSON. Otherwise that is among the others.
	remembered []byte

	// These are kept from one object to the next, so that a review makes little garbage. Content is never in spare.
	buffer, spare, encoded []byte
}

// Parse splits a JSON object. It takes any object, also one without metadata.
func Parse(raw []byte) (*Object, error) {
	if err := rawjson.ValidateObject(raw); err != nil {
		return nil, err
	}
	o := &Object{}
	o.Load(raw, nil)
	return o, nil
}

// Load makes o another object, which must have been validated. It overwrites the Content of the one before.
//
// A caller that has walked the object may cut it after a member, and give the end as rest if that has only content.
// It is then not walked again.
func (o *Object) Load(raw, rest []byte) {
	*o = Object{metadata: append(o.metadata[:0], '{'), buffer: o.buffer, spare: o.spare, encoded: o.encoded}
	o.buffer = append(slices.Grow(o.buffer[:0], len(raw)+len(rest)), '{')
	for name, value := range rawjson.Members(raw) {
		switch string(rawjson.Unquote(name)) {
		case "apiVersion":
			o.APIVersion = string(rawjson.Unquote(value))
		case "kind":
			o.kind = bytes.Clone(value)
		case "metadata":
			o.parseMetadata(value)
		default:
			o.buffer = rawjson.Member(o.buffer, name, value)
		}
	}
	if members, found := bytes.CutPrefix(bytes.TrimSpace(rest), []byte(",")); found {
		o.buffer = append(rawjson.Comma(o.buffer), members...)
	} else {
		o.buffer = append(o.buffer, '}')
	}
	o.Content = o.buffer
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
func (o *Object) Annotation() string {
	if o.remembered != nil {
		return string(o.remembered)
	}
	return o.annotations[names.Original]
}

func (o *Object) hasAnnotation() bool {
	_, found := o.annotations[names.Original]
	return found || o.remembered != nil
}

// annotate sets the view annotation to any text, or removes it for nil.
func (o *Object) annotate(value *string) {
	o.remembered = nil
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
	out = append(o.appendAnnotations(out), '}')
	if members := o.Content[1 : len(o.Content)-1]; len(members) > 0 {
		out = append(append(out, ','), members...)
	}
	return append(out, '}')
}

func (o *Object) appendAnnotations(out []byte) []byte {
	if len(o.annotations) == 0 && o.remembered == nil {
		return out
	}
	out = append(rawjson.Comma(out), `"annotations":{`...)
	if o.remembered != nil {
		out = rawjson.QuoteValid(append(out, `"`+names.Original+`":`...), o.remembered)
	}
	if len(o.annotations) > 0 {
		for _, key := range slices.Sorted(maps.Keys(o.annotations)) {
			out = append(rawjson.Quote(rawjson.Comma(out), key), ':')
			out = rawjson.Quote(out, o.annotations[key])
		}
	}
	return append(out, '}')
}

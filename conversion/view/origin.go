package view

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strconv"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

const format = 1

// Origin is the annotation of a view: the object that it was made from.
type Origin struct {
	Format   int    `json:"format"`
	UID      string `json:"uid"`
	Adoption string `json:"adoption"`
	// APIVersion is the original's.
	APIVersion string `json:"apiVersion"`
	// TooLarge means that the original did not fit in an annotation, so the view cannot restore it.
	TooLarge bool `json:"tooLarge,omitzero"`
	// Displaced is an annotation of the same key that the original had.
	Displaced *string `json:"displaced,omitzero"`
	// Content is the original's. It is left out where the view's is the same.
	Content jsontext.Value `json:"content,omitzero"`
}

// Origin returns the annotation of a view of this very object, whichever adoption made it, or nil.
func (o *Object) Origin() *Origin {
	if origin := o.AnyOrigin(); origin != nil && origin.UID == o.uid {
		return origin
	}
	return nil
}

// AnyOrigin is Origin for a copy of a view, which has another UID or none.
func (o *Object) AnyOrigin() *Origin { return parseOrigin(o.Annotation()) }

// IsViewIn reports whether an object, of which the metadata is enough, is a view made in an adoption.
func IsViewIn(object metav1.Object, adoption string) bool {
	origin := parseOrigin(object.GetAnnotations()[names.Original])
	return origin != nil && origin.Adoption == adoption && origin.UID == string(object.GetUID())
}

func parseOrigin(annotation string) *Origin {
	origin := &Origin{}
	if annotation == "" || json.Unmarshal([]byte(annotation), origin) != nil || origin.Format != format || origin.APIVersion == "" {
		return nil
	}
	if origin.Content == nil {
		return origin
	}
	if origin.Content.Kind() != '{' {
		return nil
	}
	// Content that reached outside itself could rename the object or repeat its metadata.
	content := []byte{'{'}
	for name, value := range rawjson.Members(origin.Content) {
		if isEnvelope(string(rawjson.Unquote(name))) {
			return nil
		}
		content = rawjson.Member(content, name, value)
	}
	content = append(content, '}')
	origin.Content = content
	return origin
}

// OriginIn is Origin for one adoption. Converted objects are never validated, so only an annotation
// written behind that adoption's fence is believed.
func (o *Object) OriginIn(adoption string) *Origin {
	if origin := o.Origin(); origin != nil && origin.Adoption == adoption {
		return origin
	}
	return nil
}

// Restore turns a view back into its original, which must not be too large.
func (o *Object) Restore(origin *Origin) {
	o.APIVersion = origin.APIVersion
	if origin.Content != nil {
		o.Content = origin.Content
	}
	o.annotate(origin.Displaced)
}

// remember annotates a view with its origin, or with as much of it as there is room for.
func (o *Object) remember(origin Origin) {
	o.annotate(nil)
	room := validation.TotalAnnotationSizeLimitB - len(names.Original)
	for key, value := range o.annotations {
		room -= len(key) + len(value)
	}
	o.encoded = origin.appendTo(o.encoded[:0])
	if len(o.encoded) > room {
		origin.TooLarge = true
		origin.Content = nil
		origin.Displaced = nil
		o.encoded = origin.appendTo(o.encoded[:0])
	}
	if len(o.encoded) > room {
		// Not even the marker fits, and more annotations would fail the read. A view that cannot be
		// stored can do without the user's.
		o.annotations = nil
	}
	o.remembered = o.encoded
}

// appendTo appends the origin as JSON. A marshaller would parse the content once more.
func (origin Origin) appendTo(out []byte) []byte {
	out = strconv.AppendInt(append(out, `{"format":`...), int64(origin.Format), 10)
	out = rawjson.Quote(append(out, `,"uid":`...), origin.UID)
	out = rawjson.Quote(append(out, `,"adoption":`...), origin.Adoption)
	out = rawjson.Quote(append(out, `,"apiVersion":`...), origin.APIVersion)
	if origin.TooLarge {
		out = append(out, `,"tooLarge":true`...)
	}
	if origin.Displaced != nil {
		out = rawjson.Quote(append(out, `,"displaced":`...), *origin.Displaced)
	}
	if origin.Content != nil {
		out = append(append(out, `,"content":`...), origin.Content...)
	}
	return append(out, '}')
}

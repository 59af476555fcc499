package conversion

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
)

const (
	// maxReview is above a batch of 100 MB. The API server sends one object per review.
	maxReview = 128 << 20
	// maxObjects bounds the index of a review of tiny objects.
	maxObjects = 250_000
	// maxObject is above the 3 MiB that the API server accepts, with every character escaped.
	maxObject = 20 << 20
)

// review is a ConversionReview, v1 or v1beta1, as slices of the request's body.
type review struct {
	apiVersion, uid, desired []byte
	objects                  []object
}

// object is one object of a review, not yet parsed.
type object struct {
	raw []byte
	// from and to delimit the value of apiVersion in raw. Both are 0 unless it is a string.
	from, to int
	// envelopeEnd is where the last of apiVersion, kind and metadata ends. Without any, it is the end of raw.
	envelopeEnd int
	hasMetadata bool
}

// readReview validates the whole body in one pass.
func readReview(body []byte) (*review, error) {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, errors.New("the body is empty")
	}
	in := rawjson.Open(body)
	defer in.Close()
	r := &review{}
	var kind []byte
	_, err := in.Object(func(name []byte) (err error) {
		switch string(rawjson.Unquote(name)) {
		case "apiVersion":
			r.apiVersion, err = in.Value()
		case "kind":
			kind, err = in.Value()
		case "request":
			_, err = in.Object(func(name []byte) error { return r.readRequest(in, name) })
		default:
			_, err = in.Value()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := in.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is data after the review")
	}
	switch version := string(rawjson.Unquote(r.apiVersion)); {
	case string(rawjson.Unquote(kind)) != "ConversionReview" || version != "apiextensions.k8s.io/v1" && version != "apiextensions.k8s.io/v1beta1":
		return nil, errors.New("it is not a ConversionReview of apiextensions.k8s.io/v1 or v1beta1")
	case len(rawjson.Unquote(r.uid)) == 0 || len(rawjson.Unquote(r.desired)) == 0:
		return nil, errors.New("it lacks request.uid or request.desiredAPIVersion")
	}
	return r, nil
}

func (r *review) readRequest(in *rawjson.Reader, name []byte) (err error) {
	switch field := string(rawjson.Unquote(name)); {
	case field == "uid":
		r.uid, err = in.Value()
	case field == "desiredAPIVersion":
		r.desired, err = in.Value()
	case field == "objects" && in.PeekKind() != 'n':
		err = in.Array(func() error { return r.readObject(in) })
	default:
		_, err = in.Value()
	}
	return err
}

func (r *review) readObject(in *rawjson.Reader) error {
	var o object
	// These count from the start of the review.
	var versionEnd, versionLength, envelopeEnd int
	raw, err := in.Object(func(name []byte) error {
		value, err := in.Value()
		if err != nil {
			return err
		}
		switch string(rawjson.Unquote(name)) {
		case "apiVersion":
			if value[0] == '"' {
				versionEnd = in.Offset()
				versionLength = len(value)
			}
		case "metadata":
			o.hasMetadata = value[0] == '{'
		case "kind":
		default:
			return nil
		}
		envelopeEnd = in.Offset()
		return nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("object %d: %w", len(r.objects), err)
	case len(raw) > maxObject || len(r.objects) == maxObjects:
		return fmt.Errorf("it has more than %d objects, or one over %d MiB", maxObjects, maxObject>>20)
	}
	start := in.Offset() - len(raw)
	o.raw = raw
	o.envelopeEnd = cmp.Or(envelopeEnd, in.Offset()) - start
	if versionLength > 0 {
		o.to = versionEnd - start
		o.from = o.to - versionLength
	}
	r.objects = append(r.objects, o)
	return nil
}

// Package conversion answers ConversionReviews for adopted CRDs. The folders below have the converter, the
// adoption itself, and the controller that decides on it.
package conversion

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/httpbody"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

const pattern = "POST " + adoption.PathPrefix + "{crd}/{adoption}"

// flushAt bounds the answer in memory. A smaller answer goes out whole, with its length.
const flushAt = 256 << 10

// Endpoint answers ConversionReviews.
type Endpoint struct {
	converters *Converters
	metrics    *metrics.Metrics
	bodies     *httpbody.Reader
	workspaces sync.Pool
}

// NewEndpoint makes the handler of conversions.
func NewEndpoint(converters *Converters, m *metrics.Metrics) *Endpoint {
	for _, outcome := range []string{"converted", "paused", "failed", "rejected"} {
		m.Conversions.WithLabelValues(outcome)
	}
	return &Endpoint{
		converters: converters, metrics: m, bodies: httpbody.New(maxReview),
		workspaces: sync.Pool{New: func() any { return &workspace{} }},
	}
}

// Route adds the endpoint's paths.
func (e *Endpoint) Route(mux *http.ServeMux) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { e.serve(w, r, model.FullyAdopted) })
	mux.HandleFunc(pattern+adoption.PausedSuffix, func(w http.ResponseWriter, r *http.Request) { e.serve(w, r, model.Paused) })
}

var errPaused = errors.New("this CRD is being deleted, and its objects are not saved yet. Read them in another version, or see kubectl lifeguard doctor")

func (e *Endpoint) serve(w http.ResponseWriter, r *http.Request, mode model.AdoptionMode) {
	start := time.Now()
	outcome := "rejected"
	e.bodies.With(w, r, func(body []byte) {
		request, err := readReview(body)
		if err != nil {
			http.Error(w, "bad ConversionReview: "+err.Error(), http.StatusBadRequest)
			return
		}
		desired := string(rawjson.Unquote(request.desired))
		converter, err := e.converters.For(r.Context(), r.PathValue("crd"), r.PathValue("adoption"), desired)
		if err == nil && mode == model.Paused && desired == converter.Storage {
			outcome = "paused"
			e.fail(w, request, errPaused)
			return
		}
		if err != nil {
			outcome = "failed"
			e.fail(w, request, err)
			return
		}
		outcome = "converted"
		e.answer(w, request, conversion{converter, desired, request.desired, r.PathValue("adoption")})
		e.metrics.ConvertedObjects.Add(float64(len(request.objects)))
	})
	e.metrics.Conversions.WithLabelValues(outcome).Inc()
	e.metrics.ConversionSeconds.Observe(time.Since(start).Seconds())
}

// openAnswer appends the start of the answer, up to its result.
func (r *review) openAnswer(w http.ResponseWriter, out []byte) []byte {
	w.Header().Set("Content-Type", "application/json")
	out = append(append(out, `{"kind":"ConversionReview","apiVersion":`...), r.apiVersion...)
	return append(append(out, `,"response":{"uid":`...), r.uid...)
}

func (e *Endpoint) fail(w http.ResponseWriter, request *review, err error) {
	out := append(request.openAnswer(w, nil), `,"result":{"status":"Failure","message":`...)
	_, _ = w.Write(append(rawjson.Quote(out, names.Product+": "+err.Error()), "}}}"...))
}

// workspace is the memory that one answer after another is made in.
type workspace struct {
	// filling is the part of the answer that is being made, and sent is the one before.
	filling, sent []byte
	object        view.Object
}

// answer converts the objects. A large answer goes out in parts, each while the next is made, so that the review is
// not in memory twice.
func (e *Endpoint) answer(w http.ResponseWriter, request *review, c conversion) {
	space := e.workspaces.Get().(*workspace)
	var sending errgroup.Group
	defer func() { _ = sending.Wait() }()

	out := append(request.openAnswer(w, space.filling[:0]), `,"result":{"status":"Success"},"convertedObjects":[`...)
	whole := true
	for i, o := range request.objects {
		if i > 0 {
			out = append(out, ',')
		}
		out = c.appendConverted(out, o, &space.object)
		if len(out) < flushAt {
			continue
		}
		if sending.Wait() != nil {
			return
		}
		out, space.sent = space.sent[:0], out
		whole = false
		sending.Go(func() error {
			_, err := w.Write(space.sent)
			return err
		})
	}
	if sending.Wait() != nil {
		return
	}
	out = append(out, "]}}"...)
	if whole {
		w.Header().Set("Content-Length", strconv.Itoa(len(out)))
	}
	_, _ = w.Write(out)
	space.filling = out
	if max(cap(space.filling), cap(space.sent)) <= 4*flushAt {
		e.workspaces.Put(space)
	}
}

// conversion is what one review asks for: a version, within an adoption.
type conversion struct {
	*view.Converter
	to       string
	quotedTo []byte
	adoption string
}

var annotationKey = []byte(names.Original)

// appendConverted appends an object in the desired version. Where only its apiVersion changes, it is
// not parsed at all.
func (c conversion) appendConverted(out []byte, o object, parsed *view.Object) []byte {
	if o.hasMetadata && o.to > 0 && c.Interchangeable(string(rawjson.Unquote(o.raw[o.from:o.to])), c.to) && !bytes.Contains(o.raw, annotationKey) {
		return append(append(append(out, o.raw[:o.from]...), c.quotedTo...), o.raw[o.to:]...)
	}
	parsed.Load(o.raw[:o.envelopeEnd], o.raw[o.envelopeEnd:])
	c.Convert(parsed, c.to, c.adoption)
	return parsed.AppendTo(out)
}

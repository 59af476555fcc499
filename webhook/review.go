// Package webhook speaks AdmissionReview over HTTP. The guard and the fence, in the folders below, give
// the answers.
package webhook

import (
	"context"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/httpbody"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// maxReview holds an old and a new object of the 3 MiB that the API server accepts, with room for
// escapes and views.
const maxReview = 16 << 20

var bodies = httpbody.New(maxReview)

// Request is the request of an AdmissionReview.
type Request = admissionv1.AdmissionRequest

// Answer is an admission response. The zero value allows.
type Answer struct {
	Refusal  string
	Warnings []text.Advice
	// Report is a warning for a program to read, so it is never shortened.
	Report string
	// Retry means that the refusal will pass in seconds, so that clients try again by themselves.
	Retry bool
	// NotFound has the client take the object for gone.
	NotFound bool
}

// Refused reports whether the answer denies the request.
func (a Answer) Refused() bool { return a.Refusal != "" }

// Refuse denies a request. The reason completes a sentence that starts with the product's name.
func Refuse(reason string) Answer { return Answer{Refusal: names.Product + " " + text.Line(reason)} }

// Admit answers one request.
type Admit func(context.Context, *Request) Answer

func (a Answer) response(uid types.UID) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: uid, Allowed: !a.Refused(), Warnings: text.Warnings(a.Warnings)}
	if a.Report != "" {
		response.Warnings = append(response.Warnings, a.Report)
	}
	switch {
	case a.Retry:
		response.Result = &metav1.Status{
			Code:    http.StatusTooManyRequests,
			Reason:  metav1.StatusReasonTooManyRequests,
			Message: a.Refusal,
			Details: &metav1.StatusDetails{RetryAfterSeconds: 1},
		}
	case a.NotFound:
		response.Result = &metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: a.Refusal}
	case a.Refused():
		// Helm takes a 404 for deleted, and retries a 409, a 429 or a 5xx.
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: a.Refusal}
	}
	return response
}

// Handler serves a webhook. A panic in admit closes the connection, which the API server treats
// like any outage.
func Handler(name string, m *metrics.Metrics, admit Admit) http.Handler {
	seconds := m.AdmissionSeconds.WithLabelValues(name)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		var review admissionv1.AdmissionReview
		var err error
		if !bodies.With(w, r, func(body []byte) { err = readReview(body, &review) }) {
			return
		}
		if err != nil {
			http.Error(w, "bad AdmissionReview: "+err.Error(), http.StatusBadRequest)
			return
		}
		ctx := r.Context()
		// The API server says here how long it waits, which is less than the webhook's time-out for a client in a hurry.
		if timeout, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil && timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, start.Add(timeout))
			defer cancel()
		}
		review.Response = admit(ctx, review.Request).response(review.Request.UID)
		review.Request = nil
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
		seconds.Observe(time.Since(start).Seconds())
	})
}

func readReview(body []byte, review *admissionv1.AdmissionReview) error {
	switch err := jsonv2.Unmarshal(body, review); {
	case len(body) == 0:
		return errors.New("the body is empty")
	case err != nil:
		return err
	case review.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"):
		return errors.New("it is not an AdmissionReview of admission.k8s.io/v1")
	case review.Request == nil || review.Request.UID == "":
		return errors.New("it lacks request.uid")
	}
	return nil
}

// IsDryRun reports whether the request will store nothing.
func IsDryRun(r *Request) bool { return r.DryRun != nil && *r.DryRun }

// MetadataOf reads an object's metadata. A deletecollection leaves the request's own name empty.
func MetadataOf(raw []byte) (*metav1.PartialObjectMetadata, error) {
	object := &metav1.PartialObjectMetadata{}
	if jsonv2.Unmarshal(raw, object) != nil {
		return nil, errors.New("cannot read the object in this review")
	}
	return object, nil
}

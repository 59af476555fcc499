// Package webhook is lifeguard's admission: the guard, its holds, the write fence, and the
// registrations that keep both narrow.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/intake"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// maxReview holds an old and a new object of the 3 MiB that the API server accepts, with room for
// escapes and views.
const maxReview = 16 << 20

var bodies = intake.New(maxReview)

type request = admissionv1.AdmissionRequest

// answer is an admission response. The zero value allows.
type answer struct {
	refusal  string
	warnings []text.Advice
	// retry means that the refusal will pass in seconds, so that clients try again by themselves.
	retry bool
}

func refuse(reason string) answer { return answer{refusal: names.Product + " " + text.Line(reason)} }

// admit adapts a decision to HTTP. A panic in it closes the connection, which the API server treats
// like any outage.
func admit(name string, m *metrics.Metrics, decide func(context.Context, *request) answer) http.Handler {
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
		decided := decide(r.Context(), review.Request)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: decided.refusal == "", Warnings: text.Warnings(decided.warnings)}
		if decided.refusal != "" {
			// Helm takes a 404 for deleted, and retries a 409, a 429 or a 5xx.
			review.Response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: decided.refusal}
		}
		if decided.retry {
			review.Response.Result.Code, review.Response.Result.Reason = http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests
			review.Response.Result.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
		}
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

func isDryRun(r *request) bool { return r.DryRun != nil && *r.DryRun }

// metadataOf reads an object's metadata. A deletecollection leaves the request's own name empty.
func metadataOf(raw []byte) (*metav1.PartialObjectMetadata, error) {
	object := &metav1.PartialObjectMetadata{}
	if jsonv2.Unmarshal(raw, object) != nil {
		return nil, errors.New("cannot read the object in this review")
	}
	return object, nil
}

// Package fence refuses every write to an adopted CRD that would change or lose an object's content.
package fence

import (
	"cmp"
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/metrics"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration"
)

// Converters gives the converter of a CRD as it is now.
type Converters interface {
	Current(ctx context.Context, crd *model.CRD) (*view.Converter, error)
	// RecentAdoption returns the ID of an adoption for which some replica may still convert, or "".
	RecentAdoption(crd string) string
}

// Fence answers the fence's webhooks.
type Fence struct {
	Reader     cluster.Reader
	Metrics    *metrics.Metrics
	Converters Converters
}

// Route adds the fence's endpoints. They change nothing, so anyone may call them.
func (f *Fence) Route(mux *http.ServeMux) {
	f.refusals().Add(0)
	mux.Handle("POST "+registration.FencePath, webhook.Handler("fence", f.Metrics, f.admitWrite))
	mux.HandleFunc("POST "+registration.ProbePath+"{digest}", func(w http.ResponseWriter, r *http.Request) {
		repeatDigest := func(context.Context, *webhook.Request) webhook.Answer {
			return webhook.Refuse(registration.ProbeAnswer + r.PathValue("digest"))
		}
		webhook.Handler("fence-probe", f.Metrics, repeatDigest).ServeHTTP(w, r)
	})
}

func (f *Fence) refusals() prometheus.Counter {
	return f.Metrics.Verdicts.WithLabelValues("write", "refused")
}

func (f *Fence) admitWrite(ctx context.Context, r *webhook.Request) webhook.Answer {
	crd, err := f.Reader.CRD(ctx, r.Resource.Resource+"."+r.Resource.Group)
	if apierrors.IsNotFound(err) {
		return webhook.Answer{}
	}
	if err != nil {
		return unknownWrite(err)
	}
	w, err := readWrite(r)
	if err != nil {
		return webhook.Refuse(err.Error())
	}
	adoption := cmp.Or(crd.AdoptionID(), f.Converters.RecentAdoption(crd.Name))
	result := webhook.Answer{}
	if reason := w.annotationObjection(adoption); reason != "" {
		result = webhook.Refuse("refused this write: " + reason)
	} else if adoption != "" {
		result = f.admitConverted(ctx, w, crd, adoption)
	}
	if result.Refused() {
		f.refusals().Inc()
	}
	return result
}

// admitConverted judges a write for which the API server may call lifeguard's converter.
func (f *Fence) admitConverted(ctx context.Context, w *write, crd *model.CRD, adoption string) webhook.Answer {
	converter, err := f.Converters.Current(ctx, crd)
	if err == nil && w.scale && converter.Mixed && w.version == crd.Storage {
		// The request holds only a Scale, which does not say in which version its object is stored.
		err = f.Reader.Clients.MetadataOf(crd.At(crd.Storage), w.namespace).Named(w.name).Each(ctx, func(object *metav1.PartialObjectMetadata) {
			w.scalesView = view.IsViewIn(object, adoption)
		})
	}
	if err != nil {
		return unknownWrite(err)
	}
	reason := w.objection(crd, converter, adoption)
	switch {
	case reason == "":
		return webhook.Answer{}
	case crd.Adoption != nil:
		return webhook.Refuse("refused this write: " + reason)
	}
	refusal := webhook.Refuse("refused this write: an API server may still convert " + crd.Name + " through lifeguard. Try again in a few seconds")
	refusal.Retry = true
	return refusal
}

func unknownWrite(err error) webhook.Answer {
	return webhook.Refuse("cannot tell whether this write is safe: " + kube.Cause(err))
}

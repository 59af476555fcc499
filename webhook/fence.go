package webhook

import (
	"cmp"
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/view"
)

// Converters gives the converter of a CRD as it is now.
type Converters interface {
	Current(ctx context.Context, crd *crds.CRD) (*view.Converter, error)
	// RecentAdoption returns the ID of an adoption for which some replica may still convert, or "".
	RecentAdoption(crd string) string
}

// Fence refuses every write to an adopted CRD that would change or lose an object's content.
type Fence struct {
	Setup
	Converters Converters
}

const (
	fencePath   = "/fence"
	probePath   = "/fence-probe/"
	probeAnswer = "is fencing with rules "
)

// Route adds the fence's endpoints. They change nothing, so anyone may call them.
func (f *Fence) Route(mux *http.ServeMux) {
	mux.Handle("POST "+fencePath, admit("fence", f.Metrics, f.admitWrite))
	mux.HandleFunc("POST "+probePath+"{mark}", func(w http.ResponseWriter, r *http.Request) {
		admit("probe", f.Metrics, func(context.Context, *request) answer { return refuse(probeAnswer + r.PathValue("mark")) }).ServeHTTP(w, r)
	})
}

func (f *Fence) admitWrite(ctx context.Context, r *request) answer {
	crd, err := f.reader().Get(ctx, r.Resource.Resource+"."+r.Resource.Group)
	if apierrors.IsNotFound(err) {
		return answer{}
	}
	if err != nil {
		return unknownWrite(err)
	}
	w, err := readWrite(r)
	if err != nil {
		return refuse(err.Error())
	}
	adoption := cmp.Or(crd.AdoptionID(), f.Converters.RecentAdoption(crd.Name))
	result := answer{}
	if reason := w.annotationObjection(adoption); reason != "" {
		result = refuse("refused this write: " + reason)
	} else if adoption != "" {
		result = f.admitConverted(ctx, w, crd, adoption)
	}
	if result.refusal != "" {
		f.Metrics.Verdicts.WithLabelValues("write", "refused").Inc()
	}
	return result
}

// admitConverted judges a write for which the API server may call lifeguard's converter.
func (f *Fence) admitConverted(ctx context.Context, w *write, crd *crds.CRD, adoption string) answer {
	converter, err := f.Converters.Current(ctx, crd)
	if err == nil && w.scale && converter.Mixed && w.version == crd.Storage {
		// The request holds only a Scale, which does not say in which version its object is stored.
		err = f.Clients.MetadataOf(crd.At(crd.Storage), w.namespace).Named(w.name).Each(ctx, func(object *metav1.PartialObjectMetadata) {
			w.scalesView = view.IsViewIn(object, adoption)
		})
	}
	if err != nil {
		return unknownWrite(err)
	}
	reason := w.objection(crd, converter, adoption)
	switch {
	case reason == "":
		return answer{}
	case crd.Adoption != nil:
		return refuse("refused this write: " + reason)
	}
	refusal := refuse("refused this write: an API server may still convert " + crd.Name + " through lifeguard. Try again in a few seconds")
	refusal.retry = true
	return refusal
}

func unknownWrite(err error) answer {
	return refuse("cannot tell whether this write is safe: " + observe.Cause(err))
}

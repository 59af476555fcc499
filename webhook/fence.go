package webhook

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/view"
)

// Converters gives the converter of a CRD as it is now.
type Converters interface {
	Current(ctx context.Context, crd *crds.CRD) (*view.Converter, error)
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
	var converter *view.Converter
	if err == nil {
		converter, err = f.Converters.Current(ctx, crd)
	}
	if err != nil {
		return refuse("cannot tell whether this write is safe: " + observe.Cause(err))
	}
	w, err := readWrite(r)
	if err != nil {
		return refuse(err.Error())
	}
	reason := w.objection(crd, converter)
	if reason == "" {
		return answer{}
	}
	f.Metrics.Verdicts.WithLabelValues("write", "refused").Inc()
	return refuse("refused this write: " + reason)
}

package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// MayBeStoredView reports whether an object, as read in the storage version, may be stored as a view.
// While its CRD is adopted, any object of an older version reads as a view of that adoption, but only one
// that is being deleted can be stored as one.
func MayBeStoredView(crd *model.CRD, object metav1.Object) bool {
	return object.GetAnnotations()[names.Original] != "" && (!view.IsViewIn(object, crd.AdoptionID()) || object.GetDeletionTimestamp() != nil)
}

// StoredViews names the objects that their operator would find as views after a hand-back.
func (r Reader) StoredViews(ctx context.Context, crd *model.CRD) (views []string, err error) {
	if len(crd.Stored) < 2 {
		// Everything is stored in the storage version, which never takes a view.
		return nil, nil
	}
	source := r.Clients.MetadataOf(crd.Readable(), metav1.NamespaceAll)
	err = source.Each(ctx, func(object *metav1.PartialObjectMetadata) {
		if MayBeStoredView(crd, object) {
			views = append(views, objects.Name(object))
		}
	})
	return views, err
}

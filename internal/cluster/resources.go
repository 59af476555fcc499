package cluster

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// A small first page usually settles a verdict. Later pages trade round trips against memory.
const (
	firstPage = 20
	laterPage = 2000
)

// Object reduces a custom resource to what decisions need of it.
func Object(crd *model.CRD, object metav1.Object) model.Object {
	return model.Object{Namespace: object.GetNamespace(), Name: object.GetName(), Ties: owner.TiesOf(crd.GroupKind(), object), SelfMade: isSelfMade(object)}
}

// isSelfMade reports whether an object has one field manager, which also writes its status, as only a controller does.
func isSelfMade(object metav1.Object) bool {
	entries := object.GetManagedFields()
	isAnothers := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != entries[0].Manager }
	writes := func(subresource string) bool {
		return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == subresource })
	}
	return writes("status") && writes("") && !slices.ContainsFunc(entries, isAnothers)
}

// EachObject visits the objects of a CRD in a namespace, or in all for "". It ends after the first page
// at which enough holds, and reports whether pages were left. A CRD that is gone has no objects.
func (r Reader) EachObject(ctx context.Context, crd *model.CRD, namespace string, visit func(model.Object), enough func() bool) (more bool, err error) {
	err = r.asServed(ctx, crd, func(served *model.CRD) (err error) {
		source := kube.NewSource(r.Clients.Metadata.Resource(served.Readable()).Namespace(namespace), func(object *metav1.PartialObjectMetadata) model.Object {
			return Object(crd, object)
		})
		more, err = source.Paged(laterPage).FirstPage(firstPage).Until(ctx, visit, enough)
		return err
	})
	return more, err
}

// AnyObject says whether a CRD has any object.
func (r Reader) AnyObject(ctx context.Context, crd *model.CRD) model.Fact {
	if !crd.Established {
		return model.NotFound()
	}
	list, err := r.Clients.Metadata.Resource(crd.Readable()).List(ctx, metav1.ListOptions{Limit: 1})
	switch {
	case kube.IsConversionFailure(err):
		return model.Fact{State: model.Present}
	case err != nil:
		return kube.Unobserved(err)
	case len(list.Items) == 0 && list.Continue == "":
		return model.NotFound()
	}
	return model.Fact{State: model.Present}
}

// Count returns how many objects a CRD has.
func (r Reader) Count(ctx context.Context, crd *model.CRD) (count int64, err error) {
	if !crd.Established {
		return 0, nil
	}
	err = kube.InAnyVersion(crd, func(resource schema.GroupVersionResource) error {
		list, err := r.Clients.Metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil {
			count = int64(len(list.Items)) + ptr.Deref(list.RemainingItemCount, 0)
		}
		return err
	})
	return count, err
}

// Package objects reads custom resources as their originals, and removes their finalizers.
package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Object is a whole custom resource.
type Object = unstructured.Unstructured

// ErrOutOfReach means that only a view without its original can be read.
var ErrOutOfReach = errors.New("its original is too large for a view and cannot be read in its own version")

// Client works on the objects of one kind.
type Client struct {
	Dynamic dynamic.Interface
	// CRD is nil for a kind that no CRD defines. Resource then says where its objects are.
	CRD      *model.CRD
	Resource schema.GroupVersionResource
}

// Name is "namespace/name", or the name alone.
func Name(object metav1.Object) string { return text.Name(object.GetNamespace(), object.GetName()) }

// Source is the objects in one version.
func (c Client) Source(resource schema.GroupVersionResource) kube.Source[*Object] {
	return kube.NewSource(c.Dynamic.Resource(resource), kube.Whole[*Object])
}

// Read returns the original of one object, read through a resource that can be listed.
func (c Client) Read(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*Object, error) {
	object, err := c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return c.Original(ctx, object)
}

// Original returns the object that a view was made from, and any other object unchanged.
func (c Client) Original(ctx context.Context, object *Object) (*Object, error) {
	if c.CRD == nil {
		return object, nil
	}
	restored, origin, err := Unview(object, func(o *view.Object) *view.Origin { return o.OriginIn(c.CRD.AdoptionID()) })
	if err != nil || origin == nil || !origin.TooLarge {
		return restored, err
	}
	version := schema.FromAPIVersionAndKind(origin.APIVersion, "").Version
	if !slices.Contains(c.CRD.Served, version) {
		return nil, fmt.Errorf("%s: %w", Name(object), ErrOutOfReach)
	}
	direct, err := c.Dynamic.Resource(c.CRD.At(version)).Namespace(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s in %s: %w", Name(object), version, err)
	case direct.GetUID() != object.GetUID():
		return nil, fmt.Errorf("%s was replaced while it was read", Name(object))
	case direct.GetAnnotations()[names.Original] == object.GetAnnotations()[names.Original]:
		return nil, fmt.Errorf("%s: %w", Name(object), ErrOutOfReach)
	}
	return direct, nil
}

// Unview restores an object from the origin that find believes, unless that is too large.
func Unview(object *Object, find func(*view.Object) *view.Origin) (*Object, *view.Origin, error) {
	if object.GetAnnotations()[names.Original] == "" {
		return object, nil, nil
	}
	raw, err := object.MarshalJSON()
	if err != nil {
		return nil, nil, fmt.Errorf("encoding %s: %w", Name(object), err)
	}
	parsed, err := view.Parse(raw)
	if err != nil {
		return nil, nil, fmt.Errorf("reading %s: %w", Name(object), err)
	}
	origin := find(parsed)
	if origin == nil || origin.TooLarge {
		return object, origin, nil
	}
	parsed.Restore(origin)
	restored := &Object{}
	if err := restored.UnmarshalJSON(parsed.AppendTo(nil)); err != nil {
		return nil, nil, fmt.Errorf("restoring %s from its view: %w", Name(object), err)
	}
	return restored, origin, nil
}

// Originals visits the original of each wanted object in a namespace, or in all for "". It stops at the first error.
func (c Client) Originals(ctx context.Context, resource schema.GroupVersionResource, namespace string, wanted func(metav1.Object) bool, visit func(*Object) error) error {
	var failure error
	source := kube.NewSource(c.Dynamic.Resource(resource).Namespace(namespace), kube.Whole[*Object])
	_, err := source.Until(ctx, func(object *Object) {
		if failure != nil || !wanted(object) {
			return
		}
		object, failure = c.Original(ctx, object)
		if failure == nil {
			failure = visit(object)
		}
	}, func() bool { return failure != nil })
	return cmp.Or(failure, err)
}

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
	Clients *kube.Clients
	// CRD is nil for a kind that no CRD defines. Resource then says where its objects are.
	CRD      *model.CRD
	Resource schema.GroupVersionResource
}

// Name is "namespace/name", or the name alone.
func Name(object Named) string { return text.Name(object.GetNamespace(), object.GetName()) }

// Ref names an object with its kind.
func Ref(object Any) model.ObjectRef {
	return model.ObjectRef{GroupKind: object.GroupVersionKind().GroupKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Read returns the original of one object, read through a resource that can be listed.
func (c Client) Read(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*Packed, error) {
	object, err := c.Get(ctx, resource, namespace, name)
	if err != nil {
		return nil, err
	}
	return c.Original(ctx, object)
}

// Original returns the object that a view was made from, and any other object unchanged.
func (c Client) Original(ctx context.Context, object *Packed) (*Packed, error) {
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
	direct, err := c.Get(ctx, c.CRD.At(version), object.Namespace, object.Name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s in %s: %w", Name(object), version, err)
	case direct.UID != object.UID:
		return nil, fmt.Errorf("%s was replaced while it was read", Name(object))
	case direct.Annotations[names.Original] == object.Annotations[names.Original]:
		return nil, fmt.Errorf("%s: %w", Name(object), ErrOutOfReach)
	}
	return direct, nil
}

// Unview restores an object from the origin that find believes, unless that is too large.
func Unview(object *Packed, find func(*view.Object) *view.Origin) (*Packed, *view.Origin, error) {
	if object.Annotations[names.Original] == "" {
		return object, nil, nil
	}
	parsed := &view.Object{}
	parsed.Load(object.JSON(), nil)
	origin := find(parsed)
	if origin == nil || origin.TooLarge {
		return object, origin, nil
	}
	parsed.Restore(origin)
	restored, err := Parse(parsed.AppendTo(nil))
	if err != nil {
		return nil, nil, fmt.Errorf("restoring %s from its view: %w", Name(object), err)
	}
	return restored, origin, nil
}

// Originals visits the original of each wanted object in a namespace, or in all for "". It stops at the first error.
func (c Client) Originals(ctx context.Context, resource schema.GroupVersionResource, namespace string, wanted func(metav1.Object) bool, visit func(*Packed) error) error {
	var failure error
	_, err := c.List(resource, namespace).Until(ctx, func(object *Packed) {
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

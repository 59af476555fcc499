package kube

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Object is a typed object with metadata.
type Object interface {
	runtime.Object
	metav1.Object
}

// IsOurs reports whether an entry of managedFields is lifeguard's.
func IsOurs(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == names.Product }

// HasOurManagedFields reports whether lifeguard manages any field of an object.
func HasOurManagedFields(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), IsOurs)
}

// DropManagedFields removes lifeguard's entry from an object's managedFields. With it there, a
// server-side apply of the object's chart fails on a conflict. It takes a write of its own.
func DropManagedFields[O Object](ctx context.Context, client Editable[O], name string) error {
	_, err := Edit(ctx, client, name, func(live O) error {
		if !HasOurManagedFields(live) {
			return nil
		}
		others := slices.DeleteFunc(live.GetManagedFields(), IsOurs)
		if len(others) == 0 {
			// No entries means "leave as is" to the API server; one empty entry clears them.
			others = []metav1.ManagedFieldsEntry{{}}
		}
		live.SetManagedFields(others)
		return nil
	})
	if err != nil {
		return fmt.Errorf("giving up the fields of %s: %w", name, err)
	}
	return nil
}

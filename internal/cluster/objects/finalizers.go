package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// InOriginalVersion returns the client for an original's own version, in which a write changes no content and
// meets only the rules that the object already passed. If that version is not served, any will do.
func (c Client) InOriginalVersion(original *Object) dynamic.ResourceInterface {
	if c.CRD == nil {
		return c.Dynamic.Resource(c.Resource).Namespace(original.GetNamespace())
	}
	resource := c.CRD.Readable()
	if version := original.GroupVersionKind().Version; slices.Contains(c.CRD.Served, version) {
		resource = c.CRD.At(version)
	}
	return c.Dynamic.Resource(resource).Namespace(original.GetNamespace())
}

// RemoveFinalizers removes finalizers from the saved original, and sets annotations in the same write. It fails
// with a conflict if the object has changed or been replaced since. Already gone is success.
func (c Client) RemoveFinalizers(ctx context.Context, original *Object, finalizers []string, annotations map[string]string) error {
	metadata := map[string]any{
		"uid":             original.GetUID(),
		"resourceVersion": original.GetResourceVersion(),
		"finalizers":      slices.DeleteFunc(original.GetFinalizers(), func(name string) bool { return slices.Contains(finalizers, name) }),
	}
	if annotations != nil {
		metadata["annotations"] = annotations
	}
	patch, err := json.Marshal(map[string]any{"metadata": metadata})
	if err == nil {
		_, err = c.InOriginalVersion(original).Patch(ctx, original.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: names.Product})
	}
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing finalizers from %s: %w", Name(original), err)
	}
	return nil
}

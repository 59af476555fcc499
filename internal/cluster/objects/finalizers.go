package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// ResourceOf is that of an original's own version, in which a write changes no content and meets only the rules that
// the object already passed. If that version is not served, any will do.
func (c Client) ResourceOf(original Any) schema.GroupVersionResource {
	if c.CRD == nil {
		return c.Resource
	}
	if version := original.GroupVersionKind().Version; slices.Contains(c.CRD.Served, version) {
		return c.CRD.At(version)
	}
	return c.CRD.Readable()
}

// InOriginalVersion returns the client for that.
func (c Client) InOriginalVersion(original Any) dynamic.ResourceInterface {
	return c.Clients.Dynamic.Resource(c.ResourceOf(original)).Namespace(original.GetNamespace())
}

// RemoveFinalizers removes finalizers from the saved original, and sets annotations in the same write. It fails
// with a conflict if the object has changed or been replaced since. Already gone is success.
func (c Client) RemoveFinalizers(ctx context.Context, original *Packed, finalizers []string, annotations map[string]string) error {
	metadata := map[string]any{
		"uid":             original.GetUID(),
		"resourceVersion": original.GetResourceVersion(),
		"finalizers":      slices.DeleteFunc(slices.Clone(original.Finalizers), func(name string) bool { return slices.Contains(finalizers, name) }),
	}
	if annotations != nil {
		metadata["annotations"] = annotations
	}
	patch, err := json.Marshal(map[string]any{"metadata": metadata})
	if err == nil {
		// Through the metadata client, whose answer leaves out the content.
		client := c.Clients.Metadata.Resource(c.ResourceOf(original)).Namespace(original.Namespace)
		_, err = client.Patch(ctx, original.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: names.Product})
	}
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing finalizers from %s: %w", Name(original), err)
	}
	return nil
}

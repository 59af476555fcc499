// Package manifest builds the small manifests that tests install. A metadata argument is more fields of
// the object's metadata, in YAML's flow style, each after a comma: ", labels: {team: payments}".
package manifest

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
)

// Metadata for an object.
const (
	// Finalized gives an object a finalizer whose name points to no operator.
	Finalized = ", finalizers: [example.com/clean-up]"
	// Collected gives an object the garbage collector's own finalizer.
	Collected = ", finalizers: [foregroundDeletion]"
)

const shippedMark = "# shipped\n"

// Documents joins manifests into one file.
func Documents(manifests ...string) string { return strings.Join(manifests, "---\n") }

// Shipped marks a manifest for a chart's crds/ folder.
func Shipped(manifest string) string { return shippedMark + manifest }

// IsShipped reports whether a manifest belongs in a chart's crds/ folder.
func IsShipped(manifest string) bool { return strings.HasPrefix(manifest, shippedMark) }

// WithMetadata adds to the metadata of a manifest's first object.
func WithMetadata(manifest, metadata string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {"+strings.TrimPrefix(metadata, ", ")+", ", 1)
}

// Annotated adds annotations to a manifest's first object.
func Annotated(manifest, annotations string) string {
	return WithMetadata(manifest, "annotations: {"+annotations+"}")
}

// Kept has Helm keep an object.
func Kept(manifest string) string { return Annotated(manifest, "helm.sh/resource-policy: keep") }

// PreDelete makes an object a pre-delete hook.
func PreDelete(manifest string) string { return Annotated(manifest, "helm.sh/hook: pre-delete") }

// Noise is random text of some length, which hardly compresses.
func Noise(length int) string {
	random := make([]byte, length*3/4)
	_, _ = rand.Read(random)
	return base64.StdEncoding.EncodeToString(random)
}

package harness

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

// CreateMany creates count objects, each of which fill names and completes.
func (c *Cluster) CreateMany(resource schema.GroupVersionResource, kind string, count int, fill func(i int, object *objects.Object)) {
	c.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			object := &objects.Object{}
			object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
			fill(i, object)
			_, err := c.Clients.Dynamic.Resource(resource).Namespace(object.GetNamespace()).Create(context.Background(), object, metav1.CreateOptions{})
			return err
		})
	}
	Check(c, group.Wait())
}

// SchemalessCRD is the manifest of a namespaced CRD with the one version v1.
func SchemalessCRD(group, plural, kind string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[2]s}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, group, plural, kind)
}

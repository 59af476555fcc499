package cluster_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestObjectsAreFoundIfTheirCRDHasStoppedServingAVersionSinceItWasRead(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Widget("w", ""))
		reader := cluster.Reader{Clients: c.Clients}
		stale, err := reader.CRD(c.Context(), acme.Widgets)
		harness.Check(c, err)
		stale.Storage, stale.Served = "v1beta1", []string{"v1beta1", "v1"}

		var found []string
		_, err = reader.EachObject(c.Context(), stale, metav1.NamespaceAll, func(object model.Object) { found = append(found, object.Name) }, func() bool { return false })
		harness.Check(c, err)
		kinds := []cluster.Kind{{GroupKind: stale.GroupKind(), Resource: stale.Readable(), Namespaced: true, CRD: stale}}
		failures := reader.Scan(c.Context(), kinds, sets.New(acme.Name), func(_ int, resource schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
			found = append(found, object.Name+" in "+resource.Version)
		})
		harness.Check(c, failures[0])
		memtest.WantEqual(c, []string{"w", "w in v1"}, found)
	})
}

package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// On an old etcd the API server sends every consistent list to etcd, and the other tests would not meet the
// lists of a current cluster.
func TestTheAPIServerServesConsistentListsFromItsCache(t *testing.T) {
	c, _ := shared(t)
	fromCache := func() float64 {
		return c.APIServerMetric("apiserver_watch_cache_consistent_read_total", `resource="podtemplates"`, `fallback="false"`, `success="true"`)
	}
	before := fromCache()
	_, err := c.Clients.CoreV1().PodTemplates("").List(t.Context(), metav1.ListOptions{})
	harness.Check(t, err)
	if fromCache() == before {
		t.Fatal("the list was not served from the watch cache")
	}
}

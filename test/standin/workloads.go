package standin

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// AddWorkloads creates ordinary applications of about 2 kB each. They are StatefulSets, because the test
// cluster runs no controller that would make more objects for those.
func AddWorkloads(c *harness.Cluster, namespace string, count int) {
	c.Helper()
	var environment []any
	for i := range 25 {
		environment = append(environment, map[string]any{"name": fmt.Sprintf("SETTING_%d", i), "value": strings.Repeat("x", 40)})
	}
	c.CreateMany(appsv1.SchemeGroupVersion.WithResource("statefulsets"), "StatefulSet", count, func(i int, object *objects.Object) {
		name := fmt.Sprintf("application-%d", i)
		labels := map[string]any{"app": name}
		container := map[string]any{"name": "main", "image": name, "env": environment}
		object.SetNamespace(namespace)
		object.SetName(name)
		object.Object["spec"] = map[string]any{
			"selector": map[string]any{"matchLabels": labels},
			"template": map[string]any{"metadata": map[string]any{"labels": labels}, "spec": map[string]any{"containers": []any{container}}},
		}
	})
}

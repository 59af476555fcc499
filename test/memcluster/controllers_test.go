package memcluster_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

// deletions returns "NAME by USER" for each object that has gone, in order.
func deletions(c *memcluster.Cluster) []string {
	var gone []string
	for _, change := range c.Changes() {
		if change.New == nil && change.Old.GetKind() != "APIService" {
			gone = append(gone, change.Old.GetName()+" by "+change.User)
		}
	}
	return gone
}

func TestTheGarbageCollectorFollowsThePropagationPolicy(t *testing.T) {
	const collector = " by " + memcluster.GarbageCollector
	for policy, want := range map[metav1.DeletionPropagation][]string{
		metav1.DeletePropagationBackground: {"owner by alice", "child" + collector},
		metav1.DeletePropagationForeground: {"child" + collector, "owner" + collector},
		metav1.DeletePropagationOrphan:     {"owner" + collector},
	} {
		t.Run(string(policy), func(t *testing.T) {
			c := memcluster.New(t)
			c.Load(configMap("owner", ""), configMap("child", "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner}]"))
			client := connect(t, c.Config("alice")).CoreV1().ConfigMaps("default")
			harness.Check(t, client.Delete(t.Context(), "owner", metav1.DeleteOptions{PropagationPolicy: &policy}))
			c.Settle()
			wantEqual(t, want, deletions(c))
		})
	}
}

func TestANamespaceAndACRDWaitForTheFinalizersOfTheirObjects(t *testing.T) {
	for _, container := range []struct{ name, deleter string }{
		{"shop", memcluster.NamespaceController},
		{"widgets.shop.example", "system:apiserver"},
	} {
		t.Run(container.name, func(t *testing.T) {
			c := memcluster.New(t)
			c.LoadInto("shop", harness.SchemalessCRD(widgets.Group, widgets.Resource, "Widget"), widget("free", ""), widget("held", "finalizers: [shop.example/x]"))
			clients := connect(t, c.Config("alice"))
			remove := clients.CRDs.Delete
			if container.name == "shop" {
				remove = clients.CoreV1().Namespaces().Delete
			}
			harness.Check(t, remove(t.Context(), container.name, metav1.DeleteOptions{}))
			c.Settle()
			wantEqual(t, []string{"free by " + container.deleter}, deletions(c))

			_, err := clients.Dynamic.Resource(widgets).Namespace("shop").
				Patch(t.Context(), "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			harness.Check(t, err)
			c.Settle()
			wantEqual(t, []string{"held by alice", container.name + " by " + container.deleter}, deletions(c)[1:])
		})
	}
}

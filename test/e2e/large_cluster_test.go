//go:build slow

package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

const (
	// bulkNamespace holds the thousands of objects that concern no verdict.
	bulkNamespace = "bulk"
	bulkCount     = 5000
	olmGroup      = "operators.coreos.com"
	olmPlural     = "clusterserviceversions"
)

// watchedResources are those whose number grows with the cluster, and not with the operator that is removed.
var watchedResources = []string{
	"deployments", "statefulsets", "daemonsets", "customresourcedefinitions",
	"clusterroles", "clusterrolebindings", "roles", "rolebindings", olmPlural,
}

func TestLargeClusterCostsAVerdictNothing(t *testing.T) {
	c := harness.Start(t)
	create(c, namespace(bulkNamespace), harness.SchemalessCRD(olmGroup, olmPlural, "ClusterServiceVersion"))
	c.AwaitEstablished()
	standin.AddWorkloads(c, bulkNamespace, bulkCount)
	// OLM copies the ClusterServiceVersion of a cluster-wide operator into every namespace. No copy owns anything.
	copies := schema.GroupVersionResource{Group: olmGroup, Version: "v1", Resource: olmPlural}
	c.CreateMany(copies, "ClusterServiceVersion", bulkCount, func(i int, object *objects.Object) {
		object.SetNamespace(bulkNamespace)
		object.SetName(fmt.Sprintf("copy-%d", i))
		object.SetLabels(map[string]string{"olm.copiedFrom": "owned"})
	})
	lifeguard := c.InstallPair("")

	owned := standin.Operator{Cluster: c, Name: "owned"}
	owner := olmPlural + "." + olmGroup + "/widgets.v1"
	create(c, namespace(owned.Name), "apiVersion: "+olmGroup+"/v1\nkind: ClusterServiceVersion\nmetadata: {name: widgets.v1, namespace: owned}\n")
	create(c, owned.Bundle().Without("deployment").String(), withMetadata(owned.Bundle().Only("deployment").String(), childOf(c, owned.Name, owner)))
	owned.AddWidget("w")
	c.AwaitRegistered(owner, "-n", owned.Name)
	releases := standin.InstallCrowd(c, len(helms))
	namespaces := operatorNamespaces(c, 60)
	lifeguard.SetRoundTrip(300 * time.Millisecond)

	t.Run("an owner", func(t *testing.T) {
		withoutWideLists(t, c, func(c *harness.Cluster) {
			c.Kubectl("delete", owner, "-n", owned.Name).Fails("default/w")
		})
	})
	t.Run("uninstalls", func(t *testing.T) {
		withoutWideLists(t, c, func(*harness.Cluster) {
			for _, result := range releases.Uninstall() {
				harness.Check(t, result.Err())
			}
		})
	})
	t.Run("60 Namespaces at once", func(t *testing.T) {
		withoutWideLists(t, c, func(c *harness.Cluster) { wantAllJudgedAndDeleted(t, c, namespaces) })
	})
	for _, member := range releases {
		member.Census.AwaitGone()
	}
}

// operatorNamespaces makes Namespaces that each run an operator without objects, and returns their names.
func operatorNamespaces(c *harness.Cluster, count int) []string {
	c.Helper()
	operators := make([]standin.Operator, count)
	var namespaces, manifests []string
	for i := range operators {
		operators[i] = standin.Operator{Cluster: c, Name: fmt.Sprintf("tenant-%d", i)}
		namespaces = append(namespaces, operators[i].Name)
		manifests = append(manifests, operators[i].Bundle().Only("namespace", "crd", "account", "cluster role", "cluster binding", "deployment").String())
	}
	c.Apply(documents(manifests...))
	for _, o := range operators {
		o.AwaitGuarded()
	}
	return namespaces
}

func wantAllJudgedAndDeleted(t *testing.T, c *harness.Cluster, namespaces []string) {
	t.Helper()
	judged := func() float64 {
		return c.APIServerMetric("apiserver_admission_webhook_request_total", `crd-lifeguard.io"`, `operation="DELETE"`, `rejected="false"`)
	}
	before := judged()
	var deleting sync.WaitGroup
	for _, name := range namespaces {
		deleting.Go(func() {
			if err := c.Clients.CoreV1().Namespaces().Delete(t.Context(), name, metav1.DeleteOptions{}); err != nil {
				t.Errorf("deleting Namespace %s: %v", name, err)
			}
		})
	}
	deleting.Wait()
	if calls := judged() - before; calls < float64(len(namespaces)) {
		t.Errorf("lifeguard allowed %.0f deletes, want at least %d", calls, len(namespaces))
	}
}

// withoutWideLists requires that during some removals lifeguard lists none of the watchedResources, except by
// name or within a namespace that the removal concerns.
func withoutWideLists(t *testing.T, c *harness.Cluster, remove func(*harness.Cluster)) {
	t.Helper()
	c = c.For(t)
	before := len(c.Audit())
	remove(c)
	wide := map[string]int{}
	for _, event := range c.Audit()[before:] {
		target := event.ObjectRef
		isWide := target.Name == "" && (target.Namespace == "" || target.Namespace == bulkNamespace)
		if event.Verb == "list" && isWide && slices.Contains(watchedResources, target.Resource) {
			wide[target.Resource]++
		}
	}
	if len(wide) > 0 {
		t.Errorf("lifeguard listed the whole cluster's objects, in so many requests: %v", wide)
	}
}

package e2e

import (
	"fmt"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestTwoUninstallsAtOnce(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		first := guardedPolicyController(c)
		second := guardedPolicyController(c)
		empty := newPolicyController(c)
		empty.Install()
		c.AwaitGuarded(empty.Namespace, empty.Name)
		releases := []harness.Release{first.Release, second.Release, empty.Release}
		censuses := make([]harness.Census, 3)
		results := make([]harness.Result, 3)
		for i, release := range releases {
			censuses[i] = release.Census()
		}
		var running sync.WaitGroup
		for i, release := range releases {
			running.Go(func() { results[i] = release.Helm("uninstall") })
		}
		running.Wait()
		for i := range 2 {
			results[i].Fails("signed")
			censuses[i].Intact()
		}
		results[2].OK()
		censuses[2].AwaitGone()
	})
}

func TestTheOnlyDependentIsOnTheLastPage(t *testing.T) {
	// The shared cluster's deadline is short, and this is no test of speed.
	c := alone(t)
	c.InstallLifeguard("verdictTimeout: 25s")
	s := newSituation(c, unique("paged"))
	release := s.install([]string{s.crd()}, s.widget("zz-last", ""))
	owner := c.Kubectl("create", "service", "externalname", "owner", "--external-name=localhost", "-n", s.name, "-o", "jsonpath={.metadata.uid}").OK().Stdout
	c.CreateMany(schema.GroupVersionResource{Group: s.group, Version: "v1", Resource: "widgets"}, "Widget", 5000, func(i int, object *objects.Object) {
		object.SetNamespace(s.name)
		object.SetName(fmt.Sprintf("owned-%d", i))
		object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: "owner", UID: types.UID(owner)}})
	})
	c.AwaitGuarded(s.name, s.name)
	for _, helm := range helms {
		release.Cluster = c.Using(helm)
		release.Helm("uninstall").Fails("1 Widget object would be erased: " + s.name + "/zz-last")
	}
}

func TestAReleaseBeyondTheFirst500IsGuardedToo(t *testing.T) {
	c := alone(t)
	c.InstallLifeguard(quickValues)
	s, release := guardedWidgets(c, "last")
	// Each runs as the operator's ServiceAccount, and names a release that sorts before the real one.
	c.CreateMany(appsv1.SchemeGroupVersion.WithResource("statefulsets"), "StatefulSet", 500, func(i int, object *objects.Object) {
		harness.Check(t, yaml.Unmarshal([]byte(workload("StatefulSet", s.name)), object))
		object.Object["spec"].(map[string]any)["replicas"] = int64(0)
		object.SetName(fmt.Sprintf("filler-%d", i))
		object.SetAnnotations(map[string]string{"meta.helm.sh/release-namespace": s.name, "meta.helm.sh/release-name": object.GetName()})
	})
	asHelm := []string{"-n", s.name, "--as=slow-helm", "--as-group=system:masters"}
	c.Kubectl(append(asHelm, "label", "--overwrite", "secret/sh.helm.release.v1."+s.name+".v1", "status=uninstalling")...).Fails("refused to uninstall")
	harness.Eventually(t, "a second webhook to enforce the hold", func() error {
		deletion := c.Kubectl(append(asHelm, "delete", "deployment/operator", "--dry-run=server")...)
		return harness.Unless(deletion.Code == 1 && deletion.Says(`"objects-2.crd-lifeguard.io" denied`), "%s", deletion.Output)
	})
	census := release.Census()
	release.Helm("uninstall").Fails("would be erased")
	census.Intact()
}

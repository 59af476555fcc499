package e2e

import (
	"fmt"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestTwoUninstallsAtOnce(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		first, second, empty := guardedPolicyController(c), guardedPolicyController(c), newPolicyController(c)
		empty.Install()
		c.AwaitGuarded(empty.Namespace, empty.Name)
		releases := []harness.Release{first.Release, second.Release, empty.Release}
		censuses, results := make([]harness.Census, 3), make([]harness.Result, 3)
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

func TestAReleaseOf500ObjectsWithAnObjectCreatedJustBefore(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c.WithEnv("HELM_QPS=500", "HELM_BURST_LIMIT=1000"), unique("large"))
		release := s.install([]string{s.crd(), "{{ range until 499 }}\n---\n" + configMap(`"c{{ . }}"`) + "{{ end }}"}, s.widget("probe", ""))
		c.AwaitGuarded(s.name, s.name)
		c.Kubectl("delete", "widgets."+s.group, "probe", "-n", s.name).OK()
		uids := func() string {
			return c.Kubectl("get", "configmaps", "-n", s.name, "-o", "jsonpath={..uid}").OK().Stdout
		}
		before := uids()
		create(c, s.widget("w", ""))
		wantOnce(t, release.Helm("uninstall").Fails(), s.name+"/w")
		wantEqual(t, before, uids())
		c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name).OK()
		release.Helm("uninstall").OK()
		wantEqual(t, "", uids())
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

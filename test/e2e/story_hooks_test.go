//go:build slow

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestStoryAHookWithAGeneratedNameDoesNotRun(t *testing.T) {
	c, _ := shared(t)
	for kind, apiVersion := range map[string]string{"ConfigMap": "v1", "ClusterRole": "rbac.authorization.k8s.io/v1"} {
		prefix := unique("wipe") + "-"
		// Helm 4 applies its hooks, which takes a name.
		s, release := guardedWidgets(c.Using(harness.Helm3), "generated", fmt.Sprintf(
			"apiVersion: %s\nkind: %s\nmetadata: {generateName: %s, annotations: {helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: hook-failed}}\n", apiVersion, kind, prefix))
		census := release.Census()
		release.Helm("uninstall").Fails("would be erased", "refuses your deletions of its objects, and its delete hooks")
		c.Kubectl("get", kind, "-n", s.name).OK().Omits(prefix)
		census.Intact()
	}
}

func TestStoryTheRefusalNamesAHookThatHelmDeletedBeforeItAsked(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s, release := guardedWidgets(c, "replaced", annotated(configMap("shared"), `helm.sh/hook: "pre-install,pre-delete"`))
		refusal := release.Helm("uninstall").Fails("Helm deleted the hook ConfigMap/shared")
		hook := c.Helm(printed(t, refusal, "helm get hooks")...).OK().Stdout
		c.WithInput(strings.Replace(hook, `helm.sh/hook: "pre-install,pre-delete"`, "", 1)).Kubectl("create", "-n", s.name, "-f", "-").OK()
	})
}

func TestStoryALateArrivalIsSavedOrKeepsItsCRD(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		for _, hasClaim := range []bool{false, true} {
			s := newSituation(c, unique("late"))
			release := s.install([]string{s.crd(), preDelete(cleanUpPod)})
			c.AwaitGuarded(s.name, s.name)
			uninstall := uninstallWithHook(s, release, func() {
				create(c, s.widget("late", ""))
				if hasClaim {
					create(c, claim(s.name, "data", s.childOf("late")))
				}
			}).OK("would be erased: "+s.name+"/late", "Saved 1 object")
			if hasClaim {
				uninstall.OK("kept CRD widgets." + s.group)
				c.Kubectl("get", "widgets."+s.group+"/late", "pvc/data", "-n", s.name, "-o", "yaml").OK().Omits("deletionTimestamp")
				continue
			}
			c.AwaitGone("crd", "widgets."+s.group)
			wantEqual(t, 1, len(savedByServer(t, c, "widgets."+s.group)))
		}
	})
}

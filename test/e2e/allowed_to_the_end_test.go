package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Gatekeeper makes a CRD for each ConstraintTemplate, and charts ship a template together with its constraints.
func TestAnUpgradeDropsAnOwnerTogetherWithItsOnlyObject(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("constraints"))
		templates := "templates." + s.group
		clusterScoped := strings.NewReplacer("Namespaced", "Cluster")
		create(c, clusterScoped.Replace(harness.SchemalessCRD(templates, "templates", "Template")), operator(s.name, writes(templates, "*")))
		c.AwaitEstablished("templates." + templates)
		template := fmt.Sprintf("apiVersion: %s/v1\nkind: Template\nmetadata: {name: labels}\n", templates)
		owner := "templates." + templates + "/labels"
		release := s.install([]string{configMap("stays"), template})
		create(c, withMetadata(s.crd(), childOf(c, s.name, owner)))
		c.AwaitEstablished("widgets." + s.group)
		c.AwaitRegistered(owner)
		upgradeTo(release, configMap("stays"), template, s.widget("constraint", "")).OK()

		upgradeTo(release, configMap("stays")).OK().Omits("refused", "crd-lifeguard kept")
		c.AwaitGone(owner)
		wantEqual(t, 0, len(c.Stored(s.group, "widgets")))
	})
}

// Velero's chart has such a hook when cleanUpCRDs is set.
func TestAHookDeletesTheCRDsOfTheReleasesOwnObjects(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		// Helm needs its cached discovery to delete objects whose CRD is gone, and other tests would refresh a shared one.
		s := newSituation(c.WithEnv("KUBECACHEDIR="+t.TempDir()), unique("cleaned"))
		widgets, locations := "widgets."+s.group, "locations."+s.group
		rights := []string{
			fmt.Sprintf(`{apiGroups: [%s], resources: ["*"], verbs: ["*"]}`, s.group),
			fmt.Sprintf(`{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [%s, %s], verbs: ["*"]}`, widgets, locations),
		}
		release := s.install([]string{
			shipped(s.crd()), shipped(harness.SchemalessCRD(s.group, "locations", "Location")), operator(s.name, rights...), preDelete(cleanUpPod),
			s.widget("nightly", ""), fmt.Sprintf("apiVersion: %s/v1\nkind: Location\nmetadata: {name: default}\n", s.group),
		})
		c.AwaitGuarded(s.name, s.name)
		census := release.Census()

		asHook := "--as=system:serviceaccount:" + s.name + ":operator"
		uninstallWithHook(s, release, func() {
			c.Kubectl("delete", locations, "--all", "-n", s.name, asHook).OK()
			c.Kubectl("delete", "crd", locations, widgets, "--wait=false", asHook).OK()
			c.AwaitGone("crd", locations, widgets)
		}).OK()
		census.AwaitGone()
	})
}

func TestACRDThatAnUninstallKeptCanBeErasedAfterAll(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("kept"))
		crd := "widgets." + s.group
		release := s.install([]string{s.crd(), s.controller()}, s.widget("w", ""))
		c.AwaitGuarded(s.name, s.name)

		// Helm's --wait times out on the CRD that lifeguard keeps.
		advice := strings.Split(release.Helm("uninstall").Fails("allow-delete=true").Output, "\n")
		keep := slices.IndexFunc(advice, func(line string) bool { return strings.Contains(line, "allow-delete=true") })
		if !strings.Contains(advice[keep+1], "--wait") {
			t.Errorf("the advice to keep the objects is not followed by a warning about --wait:\n%s", strings.Join(advice, "\n"))
		}

		release.Override("true")
		release.Helm("uninstall").OK()
		c.Kubectl("get", crd, "w", "-n", s.name).OK()

		c.Kubectl("annotate", "crd", crd, "crd-lifeguard.io/allow-delete=erase").OK()
		c.Plugin("check", "crd/"+crd).OK()
		c.Kubectl("delete", "crd", crd, "--wait=false").OK()
		c.AwaitGone("crd", crd)
		if savedByServer(t, c, crd)["w"] == nil {
			t.Error("the erased widget is in no snapshot")
		}
	})
}

//go:build slow

package e2e

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestLargeReleaseOf500ObjectsWithAnObjectCreatedJustBefore(t *testing.T) {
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

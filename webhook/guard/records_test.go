package guard_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func TestARecordOfAnyKindInAnyNamespaceIsGuarded(t *testing.T) {
	for name, tc := range map[string]struct{ kind, namespace, override string }{
		"a ConfigMap":                 {"ConfigMap", acme.Name, "configmap/sh.helm.release.v1.acme.v1 crd-lifeguard.io/allow-delete=erase -n acme"},
		"elsewhere, as Flux keeps it": {"Secret", "default", "secret/sh.helm.release.v1.acme.v1 crd-lifeguard.io/allow-delete=erase -n default"},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				release := c.Release(acme.Name, acme.Name)
				release.RecordKind = tc.kind
				release.RecordNamespace = tc.namespace
				release.Install(guardedChart...)
				c.Apply(plainWidget)
				census := release.Census()
				c.Plugin("check", acme.Name, "-n", acme.Name).Fails("would be erased: acme/w")
				refusal := release.Uninstall().Fails("release acme/acme", "would be erased: acme/w")
				census.Intact()

				c.Follow(refusal, "kubectl annotate --overwrite "+tc.override).OK()
				release.Uninstall().OK()
				census.Gone()
			})
		})
	}
}

// uninstallRecord stores any value as a record of the release "acme" in the namespace "tenant", and has the
// tenant change it to uninstalling, as Helm would.
func uninstallRecord(c *memtest.Cluster, value, override string) harness.Result {
	c.Helper()
	c.Apply(manifest.Namespace("tenant"), fmt.Sprintf(`apiVersion: v1
kind: Secret
metadata: {name: record, namespace: tenant, labels: {owner: helm, name: acme, status: deployed}, annotations: {crd-lifeguard.io/allow-delete: %q}}
data: {release: %s}
`, override, base64.StdEncoding.EncodeToString([]byte(value))))
	return c.AsTenant("tenant").Kubectl("label", "secret/record", "-n", "tenant", "status=uninstalling")
}

func recordValue(c *memtest.Cluster, namespace, name, source string) string {
	c.Helper()
	return memtest.EncodeRecord(c, map[string]any{"name": name, "namespace": namespace, "version": 1, "manifest": source})
}

func TestATenantsRecordAffectsNoOtherRelease(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		census := release.Census()
		for _, claimed := range []string{acme.Name, "tenant"} {
			for _, override := range []string{"", "erase-unsaved"} {
				uninstallRecord(c, recordValue(c, claimed, acme.Name, manifest.Documents(guardedChart...)+"---\n"+inertHook), override).OK().Omits("acme/w")
				c.Kubectl("delete", "secret/record", "-n", "tenant").OK()
			}
		}
		for _, resource := range []string{"events", "configmaps"} {
			for name, object := range c.List(resource) {
				if object.GetNamespace() == "tenant" {
					c.Errorf("lifeguard made %s %s from the tenant's record", resource, name)
				}
			}
		}
		c.Kubectl("delete", "--dry-run=server", "configmap/settings", "-n", acme.Name).OK()
		c.As(memtest.Tenant).Kubectl("delete", "crd", acme.Widgets).Fails("would be erased")
		c.Kubectl("delete", "crd", acme.Widgets).Fails("would be erased")
		release.Uninstall().Fails("acme/w")
		census.Intact()
	})
}

func TestARefusalNamesOnlyWhatTheUserMayList(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, acme.Controller}, manifest.Widget(acme.Group, "default", "confidential", ""))
		c.AsTenant(acme.Name)
		tenants := release.As(memtest.Tenant)
		tenants.Uninstall().Fails("Widget objects that you may not list would be erased").Omits("confidential")
		c.Apply(acme.Widget("mine", ""))
		tenants.Uninstall().Fails("acme/mine").Omits("confidential")
		c.Lifeguard.Inject(memtest.On(http.MethodGet, "acme.example/v1/widgets", memtest.Status(http.StatusInternalServerError)))
		tenants.Uninstall().Fails("HTTP 500").Omits("injected fault")
		release.Uninstall().Fails("HTTP 500: injected fault")
	})
}

func TestAUsersNameStaysTextInThePolicy(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		census := release.Census()
		release.As(`é" || true || "\`).Uninstall().Fails("acme/w").Omits("not fully in force")
		census.Intact()
		c.Kubectl("delete", "--dry-run=server", "validatingwebhookconfiguration/acme").OK()
	})
}

func TestABadRecordGetsAClearError(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		census := release.Census()
		for want, value := range map[string]string{
			"the release record is corrupt: it is not a Helm release": "not base64!",
			"it has no valid release name and namespace":              recordValue(c, `"`, acme.Name, ""),
			"its label names another release":                         recordValue(c, "tenant", "other", ""),
			"document 1 of its manifest is not a Kubernetes object":   recordValue(c, "tenant", acme.Name, "kind: [text-from-the-record"),
			"expands to more than 32 MiB":                             recordValue(c, "tenant", acme.Name, strings.Repeat("x", 33<<20)),
		} {
			uninstallRecord(c, value, "").Fails(want).Omits("text-from")
		}
		release.Uninstall().Fails("acme/w")
		census.Intact()
	})
}

func TestADryRunWritesNothing(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		release := installGuarded(c)
		c.Kubectl("label", "--dry-run=server", "-n", acme.Name, release.Record(), "status=uninstalling").Fails("acme/w")
		c.Kubectl("delete", "configmap/settings", "-n", acme.Name).OK()
	})
}

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func backupFile(t *testing.T, dir, label string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "lifeguard-"+label+"-*.yaml"))
	if err != nil || len(files) != 1 {
		t.Fatalf("found the backups %v (%v), want one", files, err)
	}
	info, err := os.Stat(files[0])
	harness.Check(t, err)
	wantEqual(t, 0o600, info.Mode())
	return files[0]
}

// backedUp returns the objects in the one backup of a kind, by name.
func backedUp(t *testing.T, dir, label string) map[string]*objects.Object {
	t.Helper()
	data, err := os.ReadFile(backupFile(t, dir, label))
	harness.Check(t, err)
	all, err := manifests.Read(strings.NewReader(string(data)))
	harness.Check(t, err)
	byName := map[string]*objects.Object{}
	for _, object := range unpacked(t, all) {
		byName[object.GetName()] = object
	}
	return byName
}

func unpacked(t *testing.T, shelved []*objects.Shelved) []*objects.Object {
	t.Helper()
	var all []*objects.Object
	for _, each := range shelved {
		object, err := each.Open().Unpack()
		harness.Check(t, err)
		all = append(all, object)
	}
	return all
}

func specs(stored map[string]map[string]any) map[string]any {
	all := map[string]any{}
	for name, object := range stored {
		all[name] = object["spec"]
	}
	return all
}

func TestDrainUninstallReinstallAndRestore(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		dir := t.TempDir()
		c = c.In(dir)
		p := guardedPolicyController(c)
		p.AddPolicy("second")
		c.Kubectl("patch", p.CRD, "second", "--type=merge", "-p", `{"spec":{"big":9007199254740993,"<<":{"odd":"yes\u007f\n"}}}`).OK()
		before := c.Stored(p.Group, "clusterimagepolicies")
		// A policy could own objects in any namespace, and other tests delete their CRDs meanwhile.
		drain := []string{"drain", p.Name, "-n", p.Namespace, "--ignore-unobserved"}
		c.Plugin(append(drain, "--dry-run")...).OK("Delete 2 ClusterImagePolicy objects: second, signed", "may destroy what these objects stand for")
		c.WithInput("n\n").Plugin(drain...).Fails("Nothing was changed")
		c.Plugin(drain...).Fails("add --yes")
		wantEqual(t, before, c.Stored(p.Group, "clusterimagepolicies"))

		c.Plugin(append(drain, "--yes")...).OK("Deleted 2", "helm uninstall "+p.Name)
		c.Plugin(drain...).OK("Nothing depends on")
		p.Helm("uninstall", "--wait").OK()
		file := backupFile(t, dir, "drain")
		c.Plugin("restore", "-f", file, "--dry-run").OK("Create 1 CustomResourceDefinition")
		p.Install()

		whole, err := os.ReadFile(file)
		harness.Check(t, err)
		c.WithInput(string(whole[:len(whole)-30])).Plugin("restore", "-f", "-", "--yes").Exits(2, "line", "Nothing was created")
		wantEqual(t, 0, len(c.Stored(p.Group, "clusterimagepolicies")))

		harness.Eventually(t, "the restore", func() error { return c.Plugin("restore", "-f", file, "--yes").Err() })
		wantEqual(t, specs(before), specs(c.Stored(p.Group, "clusterimagepolicies")))
		c.Kubectl("patch", p.CRD, "signed", "--type=merge", "-p", `{"spec":{"newer":true}}`).OK()
		var outcome struct{ Skipped []struct{ Reason string } }
		harness.Check(t, json.Unmarshal([]byte(c.Plugin("restore", "-f", file, "--yes", "-o", "json").OK().Stdout), &outcome))
		wantEqual(t, 3, len(outcome.Skipped))
		c.Kubectl("get", p.CRD, "signed", "-o", "yaml").OK("newer: true")
	})
}

// viaProxy returns the cluster as the admin sees it through a proxy.
func viaProxy(c *harness.Cluster) (*harness.Cluster, *harness.Proxy) {
	c.Helper()
	proxy := c.NewProxy()
	return c.Via(proxy.Config), proxy
}

func TestHandBackWithAndWithoutTheServer(t *testing.T) {
	c := alone(t)
	lifeguard := c.InstallLifeguard(quickValues)
	first := filledGadgets(c)
	second := gadgets(c)
	second.store(second.sample("oldest", "old"))
	first.orphan()
	second.orphan()
	original := second.live().Spec
	first.awaitRescued()
	second.awaitRescued()
	c.Plugin("hand-back", first.name, "--yes").OK("adopt=false", "Handed back 1")
	c.AwaitEvent(first.name, "AdoptionDeclined", "")
	first.wantNotAdopted()

	harness.Check(t, second.through("v1").Delete(t.Context(), "old", metav1.DeleteOptions{}))
	wantFinding(t, c, "StoredViews", second.namespace+"/old")
	wantEqual(t, 0, lifeguard.Stop())
	c.Plugin("hand-back", "--all", "--yes").OK("may be stored as views: "+second.namespace+"/old", "failed 0")
	wantNothingOfLifeguards(c, second.name)
	wantEqual(t, original, second.live().Spec)
	harness.Eventually(t, "the fence to go", func() error { return first.patch("v1beta1", "current", `{"spec":{"size":4}}`) })
	c.Plugin("hand-back", "--all").OK("nothing to hand back")
}

func TestKubectlRunsThePluginToPruneAStaleReport(t *testing.T) {
	c, _ := shared(t)
	c.Kubectl("lifeguard", "--version").OK("version dev")
	report := func(name string, firstScan time.Time) string {
		const result = "{policy: %s, rule: check, source: kyverno, properties: {process: background scan}, timestamp: {seconds: %d}}"
		return fmt.Sprintf("apiVersion: wgpolicyk8s.io/v1\nkind: PolicyReport\nmetadata: {name: %s, labels: {app.kubernetes.io/managed-by: kyverno}}\n"+
			"results: ["+result+", "+result+"]\n", name, "first", firstScan.Unix(), "second", time.Now().Unix())
	}
	create(c, harness.SchemalessCRD("wgpolicyk8s.io", "policyreports", "PolicyReport"), report("stale", time.Now().Add(-72*time.Hour)), report("current", time.Now()))
	dir := t.TempDir()
	c.In(dir).Kubectl("lifeguard", "prune-reports", "--older-than=24h", "--yes").OK("Deleted 1", "default/stale")
	wantEqual(t, 1, len(backedUp(t, dir, "reports")))
	wantEqual(t, []string{"default/current"}, slices.Collect(maps.Keys(c.Stored("wgpolicyk8s.io", "policyreports"))))
}

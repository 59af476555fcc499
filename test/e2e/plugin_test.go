package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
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
		// A policy could own objects in any namespace, and other tests break their CRDs on purpose.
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

func TestDrainGoesOnPastAFailureAndSparesWhatChanged(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("partial"))
	s.install([]string{s.crd()}, s.widget("fails", ""), s.widget("changes", ""), s.widget("goes", ""))
	proxied, proxy := viaProxy(c)
	lift := proxy.Inject(t, harness.On(http.MethodDelete, "/fails", harness.Status(http.StatusInternalServerError)))
	proxy.Inject(t, harness.On(http.MethodDelete, "/changes", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		c.Kubectl("patch", "widgets."+s.group, "changes", "-n", s.name, "--type=merge", "-p", `{"spec":{"size":1}}`)
		forward.ServeHTTP(w, r)
	}))
	drain := []string{"drain", s.name, "-n", s.name, "--yes"}
	proxied.Plugin(drain...).Fails("injected fault", "it changed after it was saved", "Deleted 1, skipped 0, failed 2")
	lift()
	proxied.Plugin(drain...).OK("Deleted 2")
}

func TestDrainSaysWhenNoOperatorFinalizes(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("slow"))
	s.beside(s.controller(), s.widget("w", finalized))
	c.Plugin("drain", s.name, "-n", s.name, "--yes", "--timeout=1s").Fails("Waiting for the operator: 1 object to go", "kubectl lifeguard doctor")
}

func TestRescueRefusesWhileAWildcardOperatorRuns(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("wild"))
	s.install([]string{shipped(s.crd()), localOperator(s.name, writes("*", "*"))}, s.widget("w", finalized))
	c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name, "--wait=false").OK()
	c.Plugin("rescue", "widgets."+s.group, "--yes").Fails("still runs as Deployment " + s.name + "/operator")
	c.Plugin("rescue", "widgets."+s.group, "--finalizer=foregroundDeletion").Exits(2, "never removed")
}

func TestRescueHasTheServerRepairConversionFirst(t *testing.T) {
	c, _ := shared(t)
	s := gadgets(c)
	s.store(s.sample("oldest", "old"), s.sample("current", "current"))
	harness.Check(t, s.through("v1beta1").Delete(t.Context(), "current", metav1.DeleteOptions{}))
	c.Apply(documents(namespace(s.home()), emptyService(s.home(), "conversion")))
	s.orphan()
	s.awaitBroken("old")
	old := s.stored()["old"]
	c.WithInput("y\ny\n").Plugin("rescue", s.name).OK("Have lifeguard's server convert", "Cleared 1")
	wantEqual(t, map[string]map[string]any{"old": old}, s.stored())
	wantNothingOfLifeguards(c, s.name)
}

func TestRestoreFromTheServersSnapshot(t *testing.T) {
	c, _ := shared(t)
	p := guardedPolicyController(c)
	before := specs(c.Stored(p.Group, "clusterimagepolicies"))
	p.RemoveOperator()
	awaitReadable(c, p, "signed")
	c.Kubectl("delete", p.CRD, "signed").OK()
	c.Plugin("restore").OK(p.CRD, "1 object")
	var listed struct{ Snapshots []backup.Entry }
	harness.Check(t, json.Unmarshal([]byte(c.Plugin("restore", "-o", "json").OK().Stdout), &listed))
	for _, entry := range listed.Snapshots {
		if entry.CRD == p.CRD {
			c.Plugin("restore", entry.Name, "--yes").OK("Created 1", "exists already")
		}
	}
	wantEqual(t, before, specs(c.Stored(p.Group, "clusterimagepolicies")))
}

func TestRestoreReconnectsOwners(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("owners"))
	create(c, s.crd(), s.widget("probe", ""))
	owned := func(kind, name string) string {
		return ", ownerReferences: [{apiVersion: " + s.group + "/v1, kind: " + kind + ", name: " + name + ", uid: old-" + name + "}]"
	}
	c.WithInput(documents(s.widget("child", owned("Widget", "parent")), s.widget("waif", owned("Widget", "gone")), s.widget("parent", ", uid: old-parent")+"status: {ready: true}\n")).
		Plugin("restore", "-f", "-", "--yes", "--status").OK("Created 3")
	get := func(name, path string) string {
		return c.Kubectl("get", "widgets."+s.group, name, "-n", s.name, "-o", "jsonpath="+path).OK().Stdout
	}
	wantEqual(t, get("parent", "{.metadata.uid}"), get("child", "{.metadata.ownerReferences[0].uid}"))
	wantEqual(t, "", get("waif", "{.metadata.ownerReferences}"))
	wantEqual(t, "true", get("parent", "{.status.ready}"))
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

func TestCompletionAndHelp(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("complete"))
	s.install([]string{s.crd()})
	c.Plugin("__complete", "rescue", "").OK("widgets." + s.group)
	c.Plugin("__complete", "-n", s.name, "drain", "").OK(s.name)
	c.Kubectl("lifeguard", "--version").OK("version dev")
	for _, command := range []string{"", "status", "doctor", "check", "backup", "drain", "rescue", "hand-back", "restore", "prune-reports"} {
		for line := range strings.Lines(c.Plugin(strings.Fields(command + " --help")...).OK("Examples:").Stdout) {
			if len(line) > 81 {
				t.Errorf("the help of %q has a line of over 80 columns: %s", command, line)
			}
		}
	}
}

package cli_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

func restore(c *memtest.Cluster, manifests ...string) harness.Result {
	c.Helper()
	return c.WithInput(manifest.Documents(manifests...)).Plugin("restore", "-f", "-", "--yes")
}

func TestRestoreTakesWhateverKubectlCreateTakes(t *testing.T) {
	const widget = `{"apiVersion": "acme.example/v1", "kind": "Widget", "spec": {"size": 9007199254740993},
  "metadata": {"name": %q, "namespace": "acme", "uid": "old-%[1]s", "resourceVersion": "7", "labels": {"team": "payments"}}}`
	first, second, third := fmt.Sprintf(widget, "a"), fmt.Sprintf(widget, "b"), fmt.Sprintf(widget, "c")
	folder := t.TempDir()
	harness.Check(t, os.Mkdir(filepath.Join(folder, "below"), 0o700))
	for name, content := range map[string]string{"a.json": first, "b.json": second, "below/c.json": third, "README.md": "not a manifest"} {
		harness.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	for name, tc := range map[string]struct{ stdin, args string }{
		"a List":                       {"apiVersion: v1\nkind: List\nitems: [" + first + "," + second + "," + third + "]", "-f -"},
		"a JSON stream":                {first + second + third, "-f -"},
		"several files, one twice":     {first, "-f - -f b.json -f below/c.json -f b.json"},
		"a folder, and those below it": {"", "-f . -R"},
		"a pattern":                    {"", "-f *.json -f below/c.json"},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Apply(acme.CRD)
				c.In(folder).WithInput(tc.stdin).Plugin(strings.Fields("restore --yes " + tc.args)...).OK("Created 3, skipped 0, failed 0")
				spec := map[string]any{"size": int64(9007199254740993)}
				memtest.WantEqual(c, map[string]any{"acme/a": spec, "acme/b": spec, "acme/c": spec}, specs(c.List(acme.Widgets)))
				memtest.WantEqual(c, map[string]string{"team": "payments"}, c.Get(acme.Name, acme.Widgets+"/a").GetLabels())
			})
		})
	}
}

func TestRestoreCreatesTheNamespaceAndTheCRDFirst(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		generated := strings.Replace(manifest.Widget(acme.Group, "fresh", "x", ""), "name: x", "generateName: x-", 1)
		restore(c, generated, acme.CRD, manifest.Namespace("fresh")).OK("Created 3")
		memtest.WantEqual(c, 1, len(c.List(acme.Widgets)))
	})
}

func TestRestoreCreatesNothingFromAFileWithAFlaw(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD)
		good := acme.Widget("good", "")
		for cause, file := range map[string]string{
			"labels":                  manifest.Documents(good, acme.Widget("bad", ", labels: {team: payments, version: 2}")),
			"is not UTF-8":            manifest.Documents(good, acme.Widget("bad", ", annotations: {by: Andr\xe9}")),
			"already set":             good + acme.Widget("bad", ""),
			"twice":                   manifest.Documents(good, strings.Replace(good, "size", "other", 1)),
			"standard input: its hea": "# crd-lifeguard snapshot, format 1, objects: 2\n" + good,
			"holds no object":         "# nothing\n",
		} {
			restore(c, file).Exits(2, cause, "Nothing was created")
		}
		memtest.WantNames(c, c.List(acme.Widgets))
	})
}

func TestRestoreReconnectsOwners(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD)
		ownedBy := func(name string) string {
			return ", ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: " + name + ", uid: old}]"
		}
		child := acme.Widget("child", ownedBy("parent"))
		parent := manifest.WithMetadata(manifest.ConfigMap("parent"), "namespace: acme")
		lift := c.Inject(memtest.On(http.MethodPost, "/configmaps", memtest.Status(http.StatusBadRequest)))
		restore(c, child, parent).Fails("its owner, configmap parent, could not be created", "Created 0")
		lift()
		restore(c, child, parent).OK("Created 2")
		wantOwner(c, acme.Widgets+"/child", "configmap/parent")

		restore(c, acme.Widget("waif", ownedBy("gone"))).OK("without its owner configmap gone")
		memtest.WantEqual(c, nil, c.Get(acme.Name, acme.Widgets+"/waif").GetOwnerReferences())
	})
}

func TestRestoreBringsBackAnOwnerFirstAndItsStatusOnRequest(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD)
		child := acme.Widget("child", ", ownerReferences: [{apiVersion: acme.example/v1, kind: Widget, name: parent, uid: old}]")
		parent := acme.Widget("parent", ", uid: old") + "status: {ready: true}\n"
		c.WithInput(manifest.Documents(child, parent)).Plugin("restore", "-f", "-", "--yes", "--status").OK("Created 2")
		wantOwner(c, acme.Widgets+"/child", acme.Widgets+"/parent")
		memtest.WantEqual[any](c, map[string]any{"ready": true}, c.Get(acme.Name, acme.Widgets+"/parent").Object["status"])
	})
}

func TestObjectsOfADeletedCRDComeBackWithTheirStatusAndWhatTheyOwned(t *testing.T) {
	memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
		const widget = acme.Widgets + "/w"
		c.Apply(acme.CRD, acme.Widget("w", acme.Finalized))
		children := []string{manifest.Claim(acme.Name, "data", c.ChildOfWidget("w")), manifest.Secret(acme.Name, "password", c.ChildOfWidget("w"))}
		c.Apply(children...)
		census := c.CensusOf(children...)
		c.Kubectl("patch", widget, "-n", acme.Name, "--subresource=status", "-p", "status: {done: true}").OK()
		c.Kubectl("annotate", "crd", acme.Widgets, "crd-lifeguard.io/allow-delete=erase").OK()
		refusal := c.Kubectl("delete", "crd", acme.Widgets).Fails("PersistentVolumeClaim")
		c.Follow(refusal, "kubectl annotate --overwrite crd/widgets.acme.example crd-lifeguard.io/allow-delete=erase-unsaved").OK()
		c.Kubectl("delete", "crd", acme.Widgets).OK()

		c.Plugin("rescue", acme.Widgets, "--yes").OK()
		c.WantGone("", "crd/"+acme.Widgets)
		c.Plugin("restore", "-f", "lifeguard-rescue-*.yaml", "--yes").OK("Created 2", "attached to its owner again")
		census.Intact()
		memtest.WantEqual[any](c, map[string]any{"done": true}, c.Get(acme.Name, widget).Object["status"])
		wantOwner(c, "pvc/data", widget)
		wantOwner(c, "secret/password", widget)
		// The override has not come back with the CRD.
		c.Kubectl("delete", "crd", acme.Widgets).Fails("would be erased")
	})
}

func TestRestoreListsTheServersSnapshotsAndLeavesWhatExists(t *testing.T) {
	memtest.RunGuarded(t, "safeFinalizers: [{crd: widgets.acme.example, finalizer: acme.example/clean-up}]", func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Dependent)
		before := specs(c.List(acme.Widgets))
		c.Kubectl("delete", acme.Widgets, "w").OK()
		time.Sleep(time.Minute)
		c.WantGone("default", acme.Widgets+"/w")

		c.Plugin("restore").OK(acme.Widgets, "1 object")
		snapshot := document[struct{ Snapshots []backup.Entry }](c, c.Plugin("restore", "-o", "json").OK()).Snapshots[0]
		c.Plugin("restore", snapshot.Name, "--yes").OK("Created 1", "exists already")
		memtest.WantEqual(c, before, specs(c.List(acme.Widgets)))
	})
}

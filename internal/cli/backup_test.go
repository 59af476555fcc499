package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// backupFile returns the path of the one backup that a command has written.
func backupFile(c *memtest.Cluster, label string) string {
	c.Helper()
	files, err := filepath.Glob(filepath.Join(c.Dir, "lifeguard-"+label+"-*.yaml"))
	if err != nil || len(files) != 1 {
		c.Fatalf("found the backups %v (%v), want one", files, err)
	}
	info, err := os.Stat(files[0])
	harness.Check(c, err)
	memtest.WantEqual(c, 0o600, info.Mode())
	return files[0]
}

// backedUp returns the objects in that backup, by name.
func backedUp(c *memtest.Cluster, label string) map[string]*objects.Object {
	c.Helper()
	data, err := os.ReadFile(backupFile(c, label))
	harness.Check(c, err)
	byName := map[string]*objects.Object{}
	for _, object := range c.Parse(string(data)) {
		byName[object.GetName()] = object
	}
	return byName
}

func specs(all map[string]*objects.Object) map[string]any {
	byName := map[string]any{}
	for name, object := range all {
		byName[name] = object.Object["spec"]
	}
	return byName
}

// wantOwner requires that an object in the operator's namespace has one owner, which is a live object.
func wantOwner(c *memtest.Cluster, child, owner string) {
	c.Helper()
	references := c.Get(acme.Name, child).GetOwnerReferences()
	if len(references) != 1 || references[0].UID != c.Get(acme.Name, owner).GetUID() {
		c.Fatalf("%s has the owners %v, want %s", child, references, owner)
	}
}

func TestABackupHasTheCRDsTheirObjectsAndWhatThoseOwn(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, acme.Controller}, acme.Widget("w", ""))
		c.Apply(manifest.Secret(acme.Name, "password", c.ChildOfWidget("w")))
		before := c.List(acme.Widgets)
		writes := len(c.API.Changes())
		c.Plugin("backup", acme.Name, "-n", acme.Name).OK("Saved 1 CRD and 1 object in ./lifeguard-backup-", "acme/password", "will not bring back")
		c.Plugin("backup", "namespace/default").OK("nothing to save")
		c.Plugin("restore", "-f", "lifeguard-backup-*.yaml", "--dry-run").OK("runs, and will act on the Widget objects as on new ones")
		memtest.WantEqual(c, writes, len(c.API.Changes()))

		// Decommission the operator, and then lose even the Namespace.
		c.Plugin("drain", acme.Name, "-n", acme.Name, "--yes").OK("helm uninstall acme")
		release.Uninstall().OK()
		c.Kubectl("delete", "namespace", acme.Name).OK()
		c.WantGone("", "namespace/acme", "crd/"+acme.Widgets)
		c.Plugin("restore", "-f", "lifeguard-backup-*.yaml", "--yes").OK("Created 3")
		memtest.WantEqual(c, specs(before), specs(c.List(acme.Widgets)))
		wantOwner(c, "secret/password", acme.Widgets+"/w")
	})
}

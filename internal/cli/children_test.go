package cli_test

import (
	"net/http"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// databaseChildren are what addDatabase's widget owns, at any depth.
var databaseChildren = []string{"secret/password", acme.Widgets + "/replica", "statefulset/operator", "pvc/data"}

// addDatabase creates the widget "db", which owns a Secret, and a claim through another widget and a StatefulSet.
// No operator runs.
func addDatabase(c *memtest.Cluster, metadata string) {
	c.Helper()
	c.Install([]string{acme.CRD}, acme.Widget("db", metadata))
	c.Apply(manifest.Secret(acme.Name, "password", c.ChildOfWidget("db")), acme.Widget("replica", c.ChildOfWidget("db")))
	c.Apply(manifest.WithMetadata(manifest.Workload("StatefulSet", acme.Name), c.ChildOfWidget("replica")))
	c.Apply(manifest.Claim(acme.Name, "data", c.ChildOf(acme.Name, "statefulset/operator")))
}

func wantDatabaseIn(c *memtest.Cluster, label string) {
	c.Helper()
	saved := backedUp(c, label)
	memtest.WantNames(c, saved, "data", "db", "operator", "password", "replica", acme.Widgets)
	memtest.WantEqual[any](c, map[string]any{"password": "b25seS1oZXJl"}, saved["password"].Object["data"])
}

func TestRescueKeepsTheChildrenAndRestoreAttachesThemAgain(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		addDatabase(c, acme.Finalized)
		c.Kubectl("delete", acme.Widgets, "db", "-n", acme.Name).OK()
		c.WithInput("y\n").Plugin("rescue", acme.Widgets).
			OK("detach it so that it stays", "1 PersistentVolumeClaim object (acme/data)", "acme/password", "Cleared 1")
		wantDatabaseIn(c, "rescue")
		c.WantAlive(acme.Name, databaseChildren...)

		c.Plugin("restore", "-f", backupFile(c, "rescue"), "--yes").OK("attached to its owner again", "Created 1, skipped 5, failed 0")
		wantOwner(c, "secret/password", acme.Widgets+"/db")
		wantOwner(c, acme.Widgets+"/replica", acme.Widgets+"/db")
	})
}

func TestRescueWithCascadeLetsTheChildrenGo(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		addDatabase(c, acme.Finalized)
		c.Plugin("rescue", acme.Widgets, "db", "-n", acme.Name, "--cascade", "--yes").
			OK("which Kubernetes then deletes", "acme/data", "holds no volume's data", "kubectl patch persistentvolume acme-data")
		wantDatabaseIn(c, "rescue")
		c.WantGone(acme.Name, databaseChildren...)
	})
}

func TestDrainNamesAndSavesAllThatGoes(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		addDatabase(c, "")
		c.Plugin(with(drain, "--yes")...).OK("Kubernetes then deletes what they own", "acme/data", "acme/password", "acme/operator", "1 volume claim will be deleted")
		wantDatabaseIn(c, "drain")
		c.WantGone(acme.Name, databaseChildren...)
		c.Plugin("restore", "-f", backupFile(c, "drain"), "--yes").OK("Created 5", "only if its volume was kept")
	})
}

func TestInATerminatingNamespaceNoChildCanBeKept(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Widget("db", acme.Finalized))
		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("db")+", finalizers: [example.com/in-use]"))
		c.Kubectl("delete", "namespace", acme.Name).OK()
		c.Plugin("rescue", acme.Widgets, "--dry-run").OK("cannot be kept", "acme/data", "kubectl patch persistentvolume", `"Retain"`)
	})
}

func TestAKindThatCannotBeListedStopsARemoval(t *testing.T) {
	for _, command := range [][]string{{"rescue", acme.Widgets, "w", "-n", acme.Name}, drain} {
		t.Run(command[0], func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.Install([]string{acme.CRD}, acme.Widget("w", ""))
				c.Inject(memtest.On(http.MethodGet, "acme/persistentvolumeclaims", memtest.Status(http.StatusForbidden)))
				c.Plugin(with(command, "--yes")...).Exits(2, "Could not list persistentvolumeclaims: HTTP 403", "unobserved", "--ignore-unobserved")
				c.WantAlive(acme.Name, acme.Widgets+"/w")
				c.Plugin(with(command, "--yes", "--ignore-unobserved")...).OK("Could not list persistentvolumeclaims", " 1, skipped 0, failed 0")
			})
		})
	}
}

func TestAnOwnerStaysIfItsChildCannotBeDetached(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Apply(acme.CRD, acme.Widget("owner", ""), acme.Widget("free", ""))
		c.Apply(manifest.Claim(acme.Name, "data", c.ChildOfWidget("owner")))
		c.Inject(memtest.On(http.MethodPatch, "/persistentvolumeclaims/data", memtest.Status(http.StatusInternalServerError)))
		c.Plugin("rescue", acme.Widgets, "owner", "free", "-n", acme.Name, "--yes").Fails("could not be detached", "Cleared 1, skipped 0, failed 1")
		memtest.WantNames(c, c.List(acme.Widgets), "acme/owner")
	})
}

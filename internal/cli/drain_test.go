package cli_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

var drain = []string{"drain", acme.Name, "-n", acme.Name}

// with returns a command with more arguments.
func with(command []string, more ...string) []string { return slices.Concat(command, more) }

func TestDrainChangesNothingWithoutAYes(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD}, acme.Widget("a", ""), acme.Widget("b", ""))
		c.Plugin(with(drain, "--dry-run")...).OK("Delete 2 Widget objects: acme/a, acme/b", "may destroy what these objects stand for")
		c.WithInput("n\n").Plugin(drain...).Fails("Nothing was changed")
		c.Plugin(drain...).Fails("add --yes")
		memtest.WantNames(c, c.List(acme.Widgets), "acme/a", "acme/b")

		c.WithInput("y\n").Plugin(drain...).OK("Deleted 2", "helm uninstall acme")
		memtest.WantNames(c, backedUp(c, "drain"), "a", "b", acme.Widgets)
		c.Plugin(drain...).OK("Nothing depends on")
	})
}

func TestDrainGoesOnPastAFailureAndSparesWhatChanged(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD}, acme.Widget("fails", ""), acme.Widget("changes", ""), acme.Widget("goes", ""))
		lift := c.Inject(memtest.On(http.MethodDelete, "/fails", memtest.Status(http.StatusInternalServerError)))
		c.Inject(memtest.On(http.MethodDelete, "/changes", memtest.Before(func() {
			c.Kubectl("patch", acme.Widgets, "changes", "-n", acme.Name, "-p", "spec: {size: 1}")
		})))
		c.Plugin(with(drain, "--yes")...).Fails("injected fault", "it changed after it was saved", "Deleted 1, skipped 0, failed 2")
		memtest.WantNames(c, c.List(acme.Widgets), "acme/changes", "acme/fails")
		lift()
		c.Plugin(with(drain, "--yes")...).OK("Deleted 2")
	})
}

func TestDrainSaysWhenNoOperatorFinalizes(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.InstallBeside(acme.Controller, acme.Dependent)
		c.Plugin(with(drain, "--yes", "--timeout=1s")...).Fails("Waiting for the operator: 1 object to go", "kubectl lifeguard doctor")
	})
}

// neighbour is another controller of the widgets, in the namespace "other", with rights everywhere.
func neighbour(image string) string {
	controller := strings.Replace(manifest.Operator("other", manifest.Controls(acme.Group)), "image: none", "image: "+image, 1)
	return manifest.Documents(manifest.Namespace("other"), controller)
}

func TestDrainDeletesNothingThatMayBeSomeoneElses(t *testing.T) {
	for name, tc := range map[string]struct {
		others []string
		code   int
		says   string
	}{
		"a second instance looks after it": {[]string{neighbour("none:2"), acme.Dependent}, 0, "Nothing depends on"},
		"two controllers may write it":     {[]string{neighbour("other"), acme.Dependent}, 1, "drain acme -n acme --include-shared"},
		"it is a built-in object":          {[]string{manifest.WithMetadata(manifest.EmptyService("default", "web"), acme.Finalized)}, 1, "Do not delete a built-in object"},
	} {
		t.Run(name, func(t *testing.T) {
			memtest.Run(t, func(c *memtest.Cluster) {
				c.InstallBeside(manifest.Operator(acme.Name, manifest.Controls(acme.Group), manifest.Writes("", "services")), tc.others...)
				census := c.CensusOf(tc.others...)
				c.Plugin(with(drain, "--yes")...).Exits(tc.code, tc.says).Omits("Plan")
				census.Intact()
			})
		})
	}
}

func TestDrainIncludesASharedObjectOnRequest(t *testing.T) {
	memtest.Run(t, func(c *memtest.Cluster) {
		c.InstallBeside(acme.Controller, neighbour("other"), acme.Dependent)
		c.Plugin(with(drain, "--include-shared", "--dry-run")...).OK("Delete 1 Widget object: default/w")
	})
}

func TestCheckAndDrainTakeACRDOrANamespace(t *testing.T) {
	for target, harm := range map[string]string{"crd/" + acme.Widgets: "erased", "namespace/acme": "undeletable"} {
		t.Run(harm, func(t *testing.T) {
			memtest.RunGuarded(t, "", func(c *memtest.Cluster) {
				c.Apply(acme.Bundle.String(), acme.Dependent)
				c.Plugin("check", target, "-o", "json").Fails(`"objects"`, "would be "+harm+": default/w", "kubectl lifeguard drain "+target)
				// An override accepts the harm, and leaves as much to drain.
				c.Kubectl("annotate", target, "crd-lifeguard.io/allow-delete=erase").OK()
				c.Plugin("check", target).OK("allowed by its override")
				time.AfterFunc(5*time.Second, func() { c.Finalize("default", acme.Widgets+"/w") })
				c.Plugin("drain", target, "--yes").OK("unsaved: kubectl delete " + target)
				c.WantGone("default", acme.Widgets+"/w")
			})
		})
	}
}

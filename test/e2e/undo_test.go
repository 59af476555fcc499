package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var restoreCommand = regexp.MustCompile(`kubectl lifeguard (restore snapshot-[0-9a-f-]+)`)

// undo runs the restore that a removal has printed.
func undo(c *harness.Cluster, removal harness.Result) harness.Result {
	c.Helper()
	removal.OK("To undo the erasure", "That will not bring back")
	return c.Plugin(append(strings.Fields(restoreCommand.FindStringSubmatch(removal.Output)[1]), "--yes")...)
}

func TestAnErasureByMistakeIsUndoneWithOneCommand(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		p := guardedPolicyController(c)
		before := specs(c.Stored(p.Group, "clusterimagepolicies"))
		p.Override("erase")
		p.Stop()
		uninstall := p.Helm("uninstall").OK("Saved 1 object as snapshot-")
		c.AwaitEvent("sh.helm.release.v1."+p.Name+".v1", "Overridden", "kubectl lifeguard restore snapshot-")
		c.AwaitGone("crd", p.CRD)
		c.Plugin("restore").OK("Before admin went on to uninstall release " + p.Namespace + "/" + p.Name).
			// The policy was saved once more when its deletion began.
			Omits("2 objects of " + p.CRD)

		// The conversion webhook is still gone.
		undo(c, uninstall).OK("Created 2")
		wantEqual(t, before, specs(c.Stored(p.Group, "clusterimagepolicies")))
		awaitReadable(c, p, "signed")
		p.Install()
		wantNothingOfLifeguards(c, p.CRD)
		p.AwaitFinalizer("signed")
		wantEqual(t, before, specs(c.Stored(p.Group, "clusterimagepolicies")))
	})
}

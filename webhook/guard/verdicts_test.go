package guard_test

import (
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/acme"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
	"github.com/crd-lifeguard/crd-lifeguard/test/memtest"
)

// verdictCase is a release named acme/acme, and what its uninstall gets.
type verdictCase struct {
	name string
	// values are those of lifeguard's chart.
	values string
	setUp  func(c *memtest.Cluster) *memtest.Release
	// refusal is empty for an allowed uninstall, which prints the warning or nothing.
	refusal, warning string
	// saves means that an allowed uninstall takes a snapshot, which it names.
	saves bool
	// unguarded means that the uninstall does not depend on lifeguard, so it works during an outage.
	unguarded bool
}

// installing is the set-up of a release and of some objects that are no part of it.
func installing(chart []string, objects ...string) func(*memtest.Cluster) *memtest.Release {
	return func(c *memtest.Cluster) *memtest.Release { return c.Install(chart, objects...) }
}

// installingBeside is the set-up of a release beside a CRD that no release owns.
func installingBeside(chart string, objects ...string) func(*memtest.Cluster) *memtest.Release {
	return func(c *memtest.Cluster) *memtest.Release { return c.InstallBeside(chart, objects...) }
}

// wantVerdicts requires that the webhook and kubectl lifeguard check agree with each case.
func wantVerdicts(t *testing.T, cases []verdictCase) {
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			memtest.RunGuarded(t, tc.values, func(c *memtest.Cluster) {
				release := tc.setUp(c)
				census := release.Census()
				check := c.Plugin("check", acme.Name, "-n", acme.Name)
				if tc.refusal != "" {
					check.Fails(tc.refusal)
					release.Uninstall().Fails(tc.refusal)
					census.Intact()
					return
				}
				check.OK("allowed", tc.warning)
				if tc.unguarded {
					c.Lifeguard.Stop()
				}
				switch uninstall := release.Uninstall().OK(tc.warning); {
				case tc.saves:
					uninstall.OK("Saved 1 object")
				case tc.warning == "":
					uninstall.Omits("Warning")
				}
				census.Gone()
			})
		})
	}
}

var (
	plainWidget     = acme.Widget("w", "")
	finalizedWidget = acme.Widget("w", manifest.Finalized)
	keptCRD         = manifest.Kept(acme.CRD)
	shippedCRD      = manifest.Shipped(acme.CRD)
)

func TestWhichCRDsAnUninstallDeletes(t *testing.T) {
	wantVerdicts(t, []verdictCase{
		{name: "kept CRD whose objects have the operator's finalizer", refusal: "1 Widget object would be undeletable: acme/w",
			setUp: installing([]string{keptCRD, acme.Controller}, finalizedWidget)},
		{name: "kept CRD whose objects have no finalizer", warning: "2 Widget objects would be left without their operator",
			setUp: installing([]string{keptCRD, acme.Controller}, plainWidget, acme.Widget("collected", manifest.Collected))},
		{name: "any other resource policy keeps too",
			setUp: installing([]string{manifest.Annotated(acme.CRD, "helm.sh/resource-policy: other")}, plainWidget)},
		{name: "keep only on the live CRD", refusal: "1 Widget object would be erased: acme/w",
			setUp: installing([]string{acme.CRD}, plainWidget, keptCRD)},
		{name: "CRD inside a List", refusal: "1 Widget object would be erased: acme/w",
			setUp: installing([]string{"apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(acme.CRD, "\n", "\n  ")}, plainWidget)},
		{name: "the CRDs' release, with the controller in another", refusal: "1 Widget object would be erased: acme/w",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				c.Release(acme.Name, "controller").Install(acme.Controller)
				return c.Install([]string{acme.CRD}, finalizedWidget)
			}},
		{name: "the controller's release, with the CRDs in another", refusal: "1 Widget object would be undeletable: acme/w",
			setUp: func(c *memtest.Cluster) *memtest.Release {
				c.Release(acme.Name, "crds").Install(acme.CRD)
				return c.Install([]string{acme.Controller}, finalizedWidget)
			}},
		{name: "the chart's own Namespace holds objects of its kept CRD", refusal: "1 Widget object would be erased: data/w",
			setUp: installing([]string{keptCRD, manifest.Namespace("data")}, manifest.Widget(acme.Group, "data", "w", ""))},
		{name: "the chart's own Namespace holds its operator, and no objects",
			setUp: installing([]string{acme.CRD, manifest.Namespace("system"), manifest.Operator("system", manifest.Controls(acme.Group))})},
	})
}

func TestWhatTheConfigurationCorrects(t *testing.T) {
	wantVerdicts(t, []verdictCase{
		{name: "a protected CRD", refusal: "1 Widget object would be unmanaged: acme/w",
			setUp: installing([]string{manifest.Shipped(manifest.Annotated(acme.CRD, `crd-lifeguard.io/protect: "true"`)), acme.Controller}, plainWidget)},
		{name: "a protected release", values: "releases: [{namespace: acme, name: acme, protect: true}]",
			refusal: "1 Widget object would be unmanaged: acme/w", setUp: installingBeside(acme.Controller, plainWidget)},
		{name: "a release that is left alone", values: "releases: [{namespace: acme, name: acme, ignore: true}]",
			unguarded: true, setUp: installingBeside(acme.Controller, finalizedWidget)},
		{name: "the CRD of a release that is left alone", values: "releases: [{namespace: acme, name: acme, ignore: true}]",
			setUp: installing([]string{acme.CRD}, plainWidget)},
		{name: "a release that controls without rights", values: "releases: [{namespace: acme, name: acme, controls: [widgets.acme.example]}]",
			refusal: "1 Widget object would be undeletable: acme/w", setUp: installingBeside(manifest.Workload("Deployment", acme.Name), finalizedWidget)},
		{name: "a release that does not control", values: "releases: [{namespace: acme, name: acme, doesNotControl: [widgets.acme.example]}]",
			unguarded: true, setUp: installingBeside(acme.Controller, finalizedWidget)},
		{name: "an API group that is named", values: "apiGroups: [acme.example]",
			refusal: "1 Widget object would be erased: acme/w", setUp: installing([]string{acme.CRD, acme.Controller}, plainWidget)},
	})
}

func TestThePluginSeesAGroupThatTheServerLeavesOut(t *testing.T) {
	memtest.RunGuarded(t, "apiGroups: [other.example]", func(c *memtest.Cluster) {
		release := c.Install([]string{acme.CRD, acme.Controller}, plainWidget)
		c.Plugin("check", acme.Name, "-n", acme.Name).
			Fails("would go through, and do harm", "would be erased: acme/w", "server does not look at "+acme.Widgets).Omits("allow-delete")
		c.Plugin("check", "crd/"+acme.Widgets, "-o", "json").Fails(`"outcome": "unguarded"`, `"unguarded": true`)
		c.Plugin("backup", acme.Name, "-n", acme.Name).OK("Saved 1 CRD and 1 object")
		c.Plugin("drain", acme.Name, "-n", acme.Name, "--dry-run").OK("Delete 1 Widget object")

		c.Lifeguard.Stop()
		release.Uninstall().OK()
	})
}

func TestThePluginSaysWhatHappensToAReleaseThatIsLeftAlone(t *testing.T) {
	memtest.RunGuarded(t, "releases: [{namespace: acme, name: acme, ignore: true}]", func(c *memtest.Cluster) {
		c.Install([]string{acme.CRD, acme.Controller}, plainWidget)
		c.Plugin("check", acme.Name, "-n", acme.Name).OK("allowed, with a warning", "leaves this operator alone", "would be erased: acme/w")
		c.WithInput(acme.CRD).Plugin("check", "-f", "-").OK("leaves this operator alone")
		c.Plugin("backup", acme.Name, "-n", acme.Name).OK("Saved 1 CRD and 1 object")
		c.Plugin("drain", acme.Name, "-n", acme.Name, "--dry-run").OK("Delete 1 Widget object")
	})
}

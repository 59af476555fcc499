package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// applyOperator applies a bundle, and gives the operator a widget named "w".
func applyOperator(o standin.Operator, bundle standin.Bundle) {
	o.Cluster.Helper()
	o.Cluster.Apply(o.Bundle().Only("namespace").String())
	o.Cluster.Apply(bundle.String())
	o.AddWidget("w")
	o.AwaitGuarded()
}

func TestDeletingABundleLeavesTheOperatorAbleToFinalize(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		order     func(standin.Bundle) standin.Bundle
		kustomize bool
		refused   string
	}{
		"Namespace first": {order: slices.Clone[standin.Bundle], refused: "namespace NAME"},
		"a kustomization": {order: slices.Clone[standin.Bundle], kustomize: true, refused: "namespace NAME"},
		"CRDs first": {refused: "CRD widgets.NAME.example", order: func(b standin.Bundle) standin.Bundle {
			return slices.Concat(b.Only("crd", "empty crd"), b.Without("crd", "empty crd"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := shared(t)
			o := newOperator(c, "bundle")
			extra := standin.Bundle{{Key: "extra", YAML: withMetadata(configMap("extra"), "namespace: "+o.Name)}}
			bundle := slices.Concat(tc.order(o.Bundle()), extra)
			applyOperator(o, bundle)
			file := c.Write(o.Name+"/bundle.yaml", bundle.String())
			remove := []string{"delete", "-f", file, "--ignore-not-found"}
			if tc.kustomize {
				remove[1], remove[2] = "-k", filepath.Dir(c.Write(o.Name+"/kustomization.yaml", "resources: [bundle.yaml]\n"))
			}
			refused := strings.ReplaceAll(tc.refused, "NAME", o.Name)
			census := c.CensusOf(o.Bundle().With("widget", o.Widget("w")).String())

			c.Plugin("check", "-f", file).Fails(refused+": deletion would be refused", "default/w", "later in the file would stay")
			c.Kubectl(remove...).Fails("refused to delete "+refused, "default/w", `configmap "extra" deleted`)
			census.Intact()
			c.Apply(bundle.String())
			c.Kubectl("get", "configmap/extra", "-n", o.Name).OK()

			// The hold from the refusal is not in the way of the next attempt.
			o.DeleteWidget("w")
			c.Plugin("check", "-f", file).OK("deletion allowed")
			c.Kubectl(append(remove, "--wait=false")...).OK()
			census.AwaitGone()
		})
	}
}

func TestCheckSaysWhatABundleDeletesBeforeItsFirstRefusal(t *testing.T) {
	c, _ := shared(t)
	o := newOperator(c, "early")
	applyOperator(o, o.Bundle())
	check := func(bundle standin.Bundle) harness.Result {
		return c.WithInput(bundle.String()).Plugin("check", "-f", "-")
	}
	withWidget := o.Bundle().With("widget", o.Widget("w"))
	check(withWidget.Only("widget", "namespace", "crd")).OK("CRD " + o.CRD() + ": deletion allowed")
	check(withWidget.Only("config")).OK("removes no operator")
	check(withWidget.Only("deployment", "widget", "crd")).Fails("allowed, with a warning", "would be erased: default/w")

	early := o.Bundle().Only("config", "crd", "secret")
	check(early).Fails("would be deleted all the same: ConfigMap " + o.Name + "/settings-a")
	c.WithInput(early.String()).Kubectl("delete", "-f", "-").Fails(`configmap "settings-a" deleted`, "holds the parts of its operator")
	c.Kubectl("get", "secret/credentials", "-n", o.Name).OK()

	// A hold binds only its user.
	c.Kubectl("delete", "secret/credentials", "-n", o.Name, "--as=other", "--as-group=system:masters").OK()
}

func TestABundleThatStartsWithTheRightsLosesNoObject(t *testing.T) {
	c, _ := shared(t)
	o := newOperator(c, "rights")
	applyOperator(o, o.Bundle())
	atHome := widget(o.Group(), o.Name, "at-home", "")
	create(c, atHome)
	// Without its binding, the role is no part of the operator.
	census := c.CensusOf(o.Bundle().Without("cluster binding", "cluster role").With("widget", atHome).String())
	bundle := slices.Concat(o.Bundle().Only("cluster binding", "namespace"), o.Bundle().Without("cluster binding", "namespace")).String()
	c.WithInput(bundle).Plugin("check", "-f", "-").Fails("namespace "+o.Name+": deletion would be refused", "would be erased: "+o.Name+"/at-home")
	c.WithInput(bundle).Kubectl("delete", "-f", "-").Fails("refused to delete namespace", "would be erased: "+o.Name+"/at-home")
	census.Intact()
}

func TestNoPartIsHeldOfAnOperatorWhoseNamespaceIsGoing(t *testing.T) {
	c, _ := shared(t)
	o := newOperator(c, "going")
	applyOperator(o, o.Bundle())
	c.Kubectl("patch", o.CRD(), "w", "-n", "default", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
	c.WithInput(o.Bundle().String()).Kubectl("delete", "-f", "-", "--wait=false", "--ignore-not-found").Fails("refused to delete CRD").Omits("holds the parts")
	c.Kubectl("get", "validatingwebhookconfiguration", o.Name+"-webhook").Fails("NotFound")
	c.Kubectl("get", o.CRD(), "w", "-n", "default").OK()
}

func TestCheckAndDrainTakeACRDOrANamespace(t *testing.T) {
	c, _ := shared(t)
	c = c.In(t.TempDir())
	o := newOperator(c, "target")
	applyOperator(o, o.Bundle())
	c.Plugin("check", "crd/missing.example").Exits(2, "there is no CRD missing.example")
	c.Plugin("check", "deployment/controller-a").Exits(2, "try -n")
	c.Plugin("check", "nonsense/x").Exits(2, `looking up the kind "nonsense"`)
	c.Plugin("check", "namespace/default").OK("allowed")
	for target, harm := range map[string]string{"crd/" + o.CRD(): "erased", "namespace/" + o.Name: "undeletable"} {
		o.AddWidget("w")
		c.Plugin("check", target, "-o", "json").Fails(`"objects"`, "would be "+harm+": default/w", "kubectl lifeguard drain "+target)
		// An override accepts the harm, and leaves as much to drain.
		c.Kubectl("annotate", target, "crd-lifeguard.io/allow-delete=erase").OK()
		c.Plugin("check", target).OK("allowed by its override")
		finalized := o.FinalizeMeanwhile("w")
		c.Plugin("drain", target, "--yes").OK("To delete it: kubectl delete " + target)
		finalized()
	}
}

// A Helm uninstall that is allowed must not run into the hold from an earlier refusal.
func TestAHoldOnPartsGivesWayToHelm(t *testing.T) {
	c, _ := shared(t)
	o := newOperator(c, "giveway")
	release, bundle := installOperator(o)
	c.Kubectl("delete", "crd", o.CRD()).Fails("would be erased")
	upgradeTo(release, bundle.Replace("settings-a", "settings-b").String()).OK()

	c.Kubectl("delete", "namespace", o.Name).Fails("would be undeletable")
	o.DeleteWidget("w")
	census := release.Census()
	release.Helm("uninstall").OK()
	census.AwaitGone()
}

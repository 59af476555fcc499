//go:build slow

package e2e

import (
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestStoryARefusedHelm39KeepsItsObjectsAndItsCurrentRecord(t *testing.T) {
	// Its discovery takes a request for each API group, of which the shared cluster has hundreds.
	c := alone(t)
	c.InstallLifeguard(quickValues)
	c = c.Using(harness.Helm39)
	s, release := guardedWidgets(c, "helm39", annotated(configMap("post-delete-ran"), "helm.sh/hook: post-delete"))
	release.Helm("upgrade").OK()
	census := release.Census()
	for _, flags := range [][]string{nil, {"--no-hooks"}, {"--wait", "--timeout=3s"}} {
		release.Helm("uninstall", flags...).Fails("would be erased")
		census.Intact()
		c.Kubectl("get", "configmap/post-delete-ran", "-n", s.name).Fails("NotFound")
	}
	// Helm before 3.10 goes on to purge its history, which the manual states.
	c.Kubectl("get", "secret/sh.helm.release.v1."+s.name+".v1", "-n", s.name).Fails("NotFound")
	release.Helm("upgrade").OK()
	release.Override("erase")
	release.Helm("uninstall").OK()
	release.Helm("status").Fails("not found")
	c.Kubectl("get", "configmap/post-delete-ran", "-n", s.name).OK()
}

func TestStoryRecordsInConfigMaps(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		c = c.WithEnv("HELM_DRIVER=configmap")
		p := guardedPolicyController(c)
		census := p.Census()
		c.Plugin("check", p.Name, "-n", p.Namespace).Fails("signed")
		p.Helm("uninstall").Fails("signed", "configmap/sh.helm.release.v1."+p.Name+".v1")
		census.Intact()
		c.Kubectl("delete", p.CRD, "signed").OK()
		p.Helm("uninstall").OK()
		census.AwaitGone()
	})
}

func TestStoryAnUpgradeThatDropsACRDOffersToKeepIt(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		o := newOperator(c, "moved")
		release, bundle := installOperator(o)
		census := release.Census()
		before := c.Stored(o.Group(), "widgets")
		moved := []string{bundle.Without("crd").String(), shipped(bundle.Only("crd").String())}
		annotate := "kubectl annotate --overwrite crd/" + o.CRD()
		upgradeTo(release, moved...).Fails("1 Widget object would be erased: default/w", annotate+" helm.sh/resource-policy=keep", annotate+" crd-lifeguard.io/allow-delete=erase")
		census.Intact()

		c.Kubectl("annotate", "crd/"+o.CRD(), "helm.sh/resource-policy=keep").OK()
		upgradeTo(release, moved...).OK().Omits("crd-lifeguard")
		wantEqual(t, before, c.Stored(o.Group(), "widgets"))
	})
}

func TestStoryAnOperatorMovesAndEveryObjectKeepsItsUID(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		o := newOperator(c, "moving")
		bundle := o.Bundle().Without("namespace")
		release := chart(c, o.Name, o.Name, bundle.String(), preDelete(cleanUpPod))
		release.Helm("install").OK()
		o.AddWidget("w")
		o.AwaitGuarded()
		census := c.CensusOf(bundle.Only("crd").With("widget", o.Widget("w")).String())
		release.Override("true")
		release.Helm("uninstall").Fails("A pre-delete hook may delete the objects", "--no-hooks")
		release.Helm("uninstall", "--no-hooks").OK("kept CRD " + o.CRD() + " and its objects")
		c.AwaitGone("deployment/controller-a", "crd/gizmos."+o.Group(), "-n", o.Name)

		elsewhere := o.Name + "-new"
		c.Kubectl("annotate", "--overwrite", "crd", o.CRD(), "meta.helm.sh/release-name=renamed", "meta.helm.sh/release-namespace="+elsewhere).OK()
		moved := chart(c, elsewhere, "renamed", bundle.Replace("namespace: "+o.Name+"}", "namespace: "+elsewhere+"}").String())
		moved.Helm("install").OK()
		census.Intact()

		// And on to plain manifests.
		c.AwaitGuarded(elsewhere, "renamed")
		moved.Override("true")
		moved.Helm("uninstall").OK()
		c.Apply(bundle.String(), "--force-conflicts")
		census.Intact()
		o.DeleteWidget("w")
	})
}

// A Deployment never gets ready here, so an install that waits for one fails.
func TestStoryAFailedInstallIsCleanedUpUnlessThatErases(t *testing.T) {
	withEachHelm(t, func(t *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		atomic := []string{"--rollback-on-failure", "--timeout=8s"}
		if strings.HasSuffix(t.Name(), string(harness.Helm3)) {
			atomic[0] = "--atomic"
		}
		stranding := newSituation(c, unique("atomic"))
		create(c, stranding.crd(), stranding.widget("w", finalized))
		release := chart(c, stranding.name, stranding.name, stranding.controller())
		release.Helm("install", atomic...).Fails("has been uninstalled")
		release.Helm("status").Fails("not found")

		erasing := newSituation(c, unique("atomic"))
		create(c, strings.Replace(erasing.crd(), "metadata: {", "metadata: {labels: {app.kubernetes.io/managed-by: Helm}, annotations: {"+
			"meta.helm.sh/release-name: "+erasing.name+", meta.helm.sh/release-namespace: "+erasing.name+"}, ", 1), erasing.widget("w", ""))
		chart(c, erasing.name, erasing.name, erasing.crd(), erasing.controller()).Helm("install", atomic...).Fails("would be erased")
		c.Kubectl("get", "widgets."+erasing.group, "w", "-n", erasing.name).OK()
	})
}

func TestStoryTheRefusalNamesAdmissionPoliciesThatNothingCanProtect(t *testing.T) {
	withEachHelm(t, func(_ *testing.T, c *harness.Cluster, _ *harness.Lifeguard) {
		s := newSituation(c, unique("exempt"))
		release := s.install([]string{s.crd(), `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ` + s.name + `}
spec: {policyName: none, validationActions: [Audit]}
`}, s.widget("w", ""))
		c.AwaitGuarded(s.name, s.name)
		release.Helm("uninstall").Fails("ValidatingAdmissionPolicyBinding/"+s.name, "helm rollback "+s.name+" 1 -n "+s.name)
		c.Kubectl("get", "validatingadmissionpolicybinding", s.name).Fails("NotFound")
		release.Helm("rollback", "1").OK()
		c.Kubectl("get", "validatingadmissionpolicybinding", s.name).OK()
	})
}

//go:build gitops

package gitops

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// teardown is a cluster's two releases. No pod runs here, so nothing waits for one.
const teardown = `
terraform {
  required_providers {
    helm = { source = "registry.terraform.io/hashicorp/helm" }
  }
}

provider "helm" {
  kubernetes = { config_path = %[1]q }
}

resource "helm_release" "operator" {
  name             = %[2]q
  namespace        = %[2]q
  create_namespace = true
  chart            = "./operator"
  wait             = false
}

resource "helm_release" "application" {
  name       = "application"
  namespace  = %[2]q
  chart      = "./application"
  wait       = false
  depends_on = [helm_release.operator]
}
`

// applyWithOpenTofu installs an operator, and a release with its widget "managed".
func applyWithOpenTofu(o standin.Operator) (destroy func() harness.Result) {
	c := o.Cluster
	c.Helper()
	for name, manifest := range map[string]string{"operator": o.Bundle().Without("namespace").String(), "application": o.Widget("managed")} {
		c.Write(filepath.Join(o.Name, name, "Chart.yaml"), "apiVersion: v2\nname: "+name+"\nversion: 0.1.0\n")
		c.Write(filepath.Join(o.Name, name, "templates", "all.yaml"), manifest)
	}
	c = c.In(filepath.Dir(c.Write(filepath.Join(o.Name, "main.tf"), fmt.Sprintf(teardown, c.Kubeconfig, o.Name))))
	tofu := func(args ...string) harness.Result {
		return harness.Run(c, c.Command(tools.OpenTofu, append(args, "-no-color")...))
	}
	tofu("init", "-plugin-dir="+tools.OpenTofuPlugins).OK()
	tofu("apply", "-auto-approve").OK()
	c.AwaitGuarded(o.Name, o.Name)
	return func() harness.Result { return tofu("destroy", "-auto-approve") }
}

func TestOpenTofuTearsDownInOrderAtOneGo(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	destroy := applyWithOpenTofu(o)
	census := o.Cluster.CensusOf(o.Bundle().Without("namespace").String())
	defer o.FinalizeMeanwhile("managed")()
	destroy().OK("2 destroyed")
	census.AwaitGone()
}

func TestOpenTofuStopsAtAnObjectThatItDoesNotManage(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	c := o.Cluster.In(t.TempDir())
	destroy := applyWithOpenTofu(o)
	o.AddWidget("by-hand")
	census := c.CensusOf(o.Bundle().Without("namespace").With("widget", o.Widget("by-hand")).String())
	finalized := o.FinalizeMeanwhile("managed")
	destroy().Fails("failed to delete release: " + o.Name)
	finalized()
	census.Intact()
	c.Plugin("check", o.Name, "-n", o.Name).Fails("default/by-hand")

	defer o.FinalizeMeanwhile("by-hand")()
	c.Plugin("drain", o.Name, "-n", o.Name, "--yes").OK()
	destroy().OK("1 destroyed")
	census.AwaitGone()
}

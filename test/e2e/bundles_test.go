package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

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
		"a kustomization, Namespace first": {order: slices.Clone[standin.Bundle], kustomize: true, refused: "namespace NAME"},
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

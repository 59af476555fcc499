package e2e

import (
	"strconv"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func TestTheRenderedChartDoesNotRetireItself(t *testing.T) {
	c := alone(t)
	port := harness.FreePort(t)
	create(c, namespace(names.Product))
	rendered := c.Helm("template", names.Product, harness.Chart(), "-n", names.Product, "--set", "service.port="+strconv.Itoa(port),
		"--set-string", `podLabels.team=platform,podAnnotations.sidecar\.istio\.io/inject=false`).OK().Stdout
	c.WithInput(rendered).Kubectl("apply", "-f", "-").OK()
	c.Kubectl("get", "job/crd-lifeguard-retire", "-n", names.Product, "-o", "jsonpath={.spec.template.metadata}").
		OK(`"team":"platform"`, `"sidecar.istio.io/inject":"false"`, `"app.kubernetes.io/component":"retire"`)
	lifeguard := c.Attach(port, nil)
	lifeguard.StartReplica(port)
	lifeguard.RunHook().OK("not being removed")
	c.Plugin("status").OK("The guard is in force")

	// The replica outlives its Deployment here, and must not bring anything back.
	c.WithInput(rendered).Kubectl("delete", "-f", "-").OK()
	c.AwaitNoTrace()
}

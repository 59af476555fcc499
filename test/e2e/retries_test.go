//go:build slow

package e2e

import (
	"testing"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// clusterctl goes on to an operator's other objects after its Namespace was refused, and retries each delete
// for minutes. No webhook is called for a webhook configuration, so only the hold can keep it.
func TestWaitingAHoldOutlastsAClientThatRetries(t *testing.T) {
	const attempts, pause = 18, 5 * time.Second
	c := alone(t)
	c.InstallPair("")
	o := standin.Operator{Cluster: c, Name: "retried"}
	c.Apply(o.Bundle().String())
	o.AddWidget("w")
	o.AwaitGuarded()
	census := c.CensusOf(o.Bundle().String())

	c.Kubectl("delete", "namespace", o.Name, "--wait=false").Fails("default/w")
	for range attempts {
		time.Sleep(pause)
		c.WithInput(o.Bundle().Only("webhook").String()).Kubectl("delete", "-f", "-").Fails("crd-lifeguard")
	}
	c.WithInput(o.Bundle().Without("namespace", "empty crd").String()).Kubectl("delete", "--wait=false", "-f", "-").Fails("crd-lifeguard")
	census.Intact()
}

package main

import (
	"fmt"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// soak takes new releases, one after another, through a refusal, an adoption and an uninstall.
func soak(c *harness.Cluster) {
	const length, samples = 20 * time.Minute, 5
	lifeguard := c.InstallChart("orphanGrace: 1s", nil)
	replica := lifeguard.StartReplica(lifeguard.Port)
	start := time.Now()
	rounds := 0
	for sample := range samples {
		for ; time.Since(start) < time.Duration(sample+1)*length/samples; rounds++ {
			name := fmt.Sprintf("soak-%d", rounds)
			p := standin.NewPolicyController(c, "soak", name, "policy."+name+".example")
			p.Install()
			p.AddPolicy("signed")
			c.AwaitGuarded(p.Namespace, p.Name)
			p.Helm("uninstall").Fails("signed")
			p.Helm("upgrade").OK()
			p.RemoveOperator()
			harness.Eventually(c, "a conversion", func() error {
				_, err := p.Get("v1beta1", "signed")
				return err
			})
			c.Plugin("rescue", p.CRD, "signed", "--yes").OK("Cleared 1")
			p.Helm("uninstall").OK()
		}
		report("after %v and %d rounds: RSS %s", time.Since(start).Round(time.Minute), rounds, memoryOf(c, replica.PID()))
	}
}

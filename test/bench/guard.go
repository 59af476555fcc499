package main

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// guard times what users wait for: Helm on the 20-object chart, a bundle, a sync and an erasure.
func guard(c *harness.Cluster) {
	// No call is made for a release that is left alone, so it stands for a cluster without lifeguard.
	lifeguard := c.InstallChart("releases: [{namespace: alone, name: alone, ignore: true}]", nil)
	lifeguard.Replica = lifeguard.StartReplica(lifeguard.Port)
	bundle(c)
	syncs(c, lifeguard)
	erasure(c)
	for _, helm := range []harness.Helm{harness.Helm3, harness.Helm4} {
		guarded := standin.NewPolicyController(c.Using(helm), "guarded", "guarded", policyGroup)
		allowed := func(p *standin.PolicyController) func() time.Duration {
			return func() time.Duration {
				p.Helm("install").OK()
				if p == guarded {
					c.AwaitGuarded(p.Namespace, p.Name)
				}
				time.Sleep(500 * time.Millisecond)
				defer c.AwaitGone("crd", p.CRD, "trustroots."+p.Group)
				return timed(func() { p.Helm("uninstall").OK() })
			}
		}
		alone := standin.NewPolicyController(c.Using(helm), "alone", "alone", "policy.alone.example")
		m := interleaved(11, allowed(guarded), allowed(alone))

		guarded.Install()
		guarded.AddPolicy("signed")
		alone.Helm("install").OK()
		upgrade := func(p *standin.PolicyController) func() time.Duration {
			return func() time.Duration { return timed(func() { p.Helm("upgrade").OK() }) }
		}
		upgrades := interleaved(21, upgrade(guarded), upgrade(alone))
		report("%s upgrade: %v, against %v unguarded (%+d ms)", helm, short(upgrades[0]), short(upgrades[1]), (upgrades[0] - upgrades[1]).Milliseconds())
		alone.Helm("uninstall", "--wait").OK()
		refused := interleaved(3, func() time.Duration {
			// An upgrade ends the hold within 5 s, so that each refusal has to put it in force again.
			guarded.Helm("upgrade").OK()
			time.Sleep(7 * time.Second)
			return timed(func() { guarded.Helm("uninstall").Fails("signed") })
		})[0]
		report("%s uninstall: refused in %v; allowed in %v, against %v unguarded (%+d ms)", helm, short(refused), short(m[0]), short(m[1]), (m[0] - m[1]).Milliseconds())

		guarded.Helm("upgrade").OK()
		guarded.RemoveOperator()
		report("policies are readable %v after the operator is gone, with an orphanGrace of 10s", short(timed(func() {
			harness.Eventually(c, "a conversion", func() error {
				_, err := guarded.Get("v1beta1", "signed")
				return err
			})
		})))
		c.Kubectl("delete", guarded.CRD, "signed").OK()
		guarded.Helm("uninstall", "--wait").OK()
	}
}

// erasure times the deletion of a CRD, which is answered once its objects are saved.
func erasure(c *harness.Cluster) {
	const count = 10_000
	round := 0
	took := interleaved(3, func() time.Duration {
		round++
		name := fmt.Sprintf("erased%d", round)
		crd := "widgets." + name + ".example"
		c.Apply(harness.SchemalessCRD(name+".example", "widgets", "Widget"))
		fillWidgets(c, name, count)
		c.Kubectl("annotate", "crd", crd, "crd-lifeguard.io/allow-delete=erase").OK()
		defer c.AwaitGone("crd", crd)
		return timed(func() { c.Kubectl("delete", "crd", crd, "--wait=false").OK(strconv.Itoa(count)) })
	})[0]
	report("an erasure of %d objects of 1 kB is saved and allowed at the first try, in %v", count, short(took))
}

// bundle times the plugin and kubectl on an operator from plain manifests.
func bundle(c *harness.Cluster) {
	o := standin.Operator{Cluster: c, Name: "plain"}
	file := c.Write("bundle.yaml", o.Bundle().String())
	c.Kubectl("apply", "-f", file).OK()
	o.AddWidget("w")
	o.AwaitGuarded()
	m := interleaved(7,
		func() time.Duration { return timed(func() { c.Plugin("check", "-f", file).Fails("default/w") }) },
		func() time.Duration {
			return timed(func() { c.Kubectl("delete", "-f", file, "--dry-run=server").Fails("default/w") })
		},
		func() time.Duration {
			// Each new user needs a new hold.
			return timed(func() {
				c.Kubectl("delete", "-f", file, "--as="+rand.Text(), "--as-group=system:masters").Fails("default/w")
			})
		})
	report("a bundle of %d objects: check -f in %v, against %v for a server-side dry run; refused in %v", len(o.Bundle()), short(m[0]), short(m[1]), short(m[2]))
}

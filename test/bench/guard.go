package main

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// guard times what users wait for: Helm on the 20-object chart, a bundle, a sync, an erasure and a crowd of refusals.
func guard(c *harness.Cluster) {
	// No call is made for a release that is left alone, so it stands for a cluster without lifeguard.
	lifeguard := c.InstallChart("releases: [{namespace: alone, name: alone, ignore: true}]", nil)
	lifeguard.Replica = lifeguard.StartReplica(lifeguard.Port)
	syncs(c, lifeguard)
	for _, helm := range []harness.Helm{harness.Helm3, harness.Helm4} {
		guarded := standin.NewPolicyController(c.Using(helm), "guarded", "guarded", policyGroup)
		alone := standin.NewPolicyController(c.Using(helm), "alone", "alone", "policy.alone.example")
		allowedUninstalls(helm, guarded, alone)
		callsOfAnUninstall(helm, guarded)

		guarded.Install()
		guarded.AddPolicy("signed")
		upgrades(helm, guarded, alone)
		refusedUninstalls(helm, guarded)
		adoption(guarded)
	}
	erasure(c)
	precaution(c)
	// Last, because the leader goes on judging the refused bundle for as long as its holds last.
	bundle(c)
	lifeguard.Kill()
	crowdOfRefusals(harness.Start(c))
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

// precaution times the uninstall of an operator whose objects stay, and are saved first, beside that of one without objects.
func precaution(c *harness.Cluster) {
	const count = 10_000
	uninstall := func(name string, objects int) func() time.Duration {
		operator := standin.Operator{Cluster: c, Name: name}
		c.Apply(operator.Bundle().Only("namespace", "crd", "empty crd").String())
		if objects > 0 {
			fillWidgets(c, name, objects)
		}
		round := 0
		return func() time.Duration {
			// Under a new name, or the later rounds would find the objects saved.
			round++
			release := c.NewRelease(name, name+strconv.Itoa(round), operator.Bundle().Without("namespace", "crd", "empty crd").String())
			release.Helm("install").OK()
			c.AwaitGuarded(name, release.Name)
			if objects == 0 {
				return timed(func() { release.Helm("uninstall").OK() })
			}
			return timed(func() { release.Helm("uninstall").OK(fmt.Sprintf("Saved %d objects", objects)) })
		}
	}
	m := interleaved(5, uninstall("kept", count), uninstall("empty", 0))
	report("an uninstall that saves %d objects of 1 kB as a precaution: %v, against %v without objects", count, short(m[0]), short(m[1]))
}

// crowdOfRefusals counts what is left of many releases whose uninstalls are refused at once, by two distant replicas.
func crowdOfRefusals(c *harness.Cluster) {
	const size, roundTrip = 30, 200 * time.Millisecond
	lifeguard := c.InstallPair("")
	crowd := standin.InstallCrowd(c, size)
	crowd.AddFinalizingWidgets()
	lifeguard.SetRoundTrip(roundTrip)
	took := timed(func() { crowd.Uninstall() })
	whole := 0
	for _, member := range crowd {
		if len(member.Census.Lost()) == 0 && member.Release.Status() == "deployed" {
			whole++
		}
	}
	report("%d refusals at once, with the API server %v away: %d releases are whole, after %v", size, roundTrip, whole, short(took))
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

package main

import (
	"strconv"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// scale measures the server's memory and its verdicts in a large cluster.
func scale(c *harness.Cluster) {
	populate(c)
	released := standin.Operator{Cluster: c, Name: "released"}
	c.NewRelease(released.Name, released.Name, released.Bundle().Without("namespace").String()).Helm("install").OK()
	owned := standin.Operator{Cluster: c, Name: "owned"}
	file := applyWithOwner(owned)

	lifeguard := c.InstallChart("", nil)
	pprofPort := harness.FreePort(c)
	started := timed(func() {
		lifeguard.Replica = lifeguard.StartReplica(lifeguard.Port, "-pprof-port", strconv.Itoa(pprofPort))
	})
	c.AwaitGuarded(released.Name, released.Name)
	c.AwaitRegistered("configmap/owner", "-n", owned.Name)
	time.Sleep(30 * time.Second)
	report("%d CRDs of 100 kB, %d releases, %d workloads: ready in %v, RSS %s, peak %.1f MiB", crdCount, releaseCount, workloadCount,
		short(started), memoryOf(c, lifeguard.PID()), mebibytes(c, lifeguard.PID(), peak))

	removals := func(outcome outcome) []func() time.Duration {
		core := c.Clients.CoreV1()
		return []func() time.Duration{
			uninstallVerdict(c, released.Name, released.Name, outcome),
			deleteVerdict(c, core.Namespaces().Delete, owned.Name, outcome),
			deleteVerdict(c, core.ConfigMaps(owned.Name).Delete, "owner", outcome),
			deleteVerdict(c, c.Clients.CRDs.Delete, owned.CRD(), outcome),
		}
	}
	reportVerdicts := func(outcome outcome) {
		m := interleaved(11, removals(outcome)...)
		report("a verdict, %s: on an uninstall %v, a Namespace %v, an owner %v, a CRD %v", outcome, short(m[0]), short(m[1]), short(m[2]), short(m[3]))
	}
	reportVerdicts(allowed)
	released.AddWidget("w")
	owned.AddWidget("w")
	reportVerdicts(refused)
	report("a verdict on an ordinary upgrade: %v", short(interleaved(11, upgradeVerdict(c, released.Name, released.Name))[0]))
	report("after those verdicts: RSS %s, peak %.1f MiB", memoryOf(c, lifeguard.PID()), mebibytes(c, lifeguard.PID(), peak))
	saveProfiles(c, pprofPort, func() { interleaved(1, removals(refused)...) })

	check := func(args ...string) func() time.Duration {
		return func() time.Duration {
			return timed(func() { c.Plugin(append([]string{"check"}, args...)...).Fails("default/w") })
		}
	}
	m := interleaved(3, check("crd/"+owned.CRD()), check("-f", file))
	report("check of a CRD: %v; check -f of %d objects: %v", short(m[0]), len(owned.Bundle()), short(m[1]))

	lifeguard.Kill()
	unrelatedDeletes(c)
}

// applyWithOwner applies an operator whose Deployment the ConfigMap "owner" owns, and returns the path of its manifests.
func applyWithOwner(o standin.Operator) string {
	c := o.Cluster
	c.Apply(o.Bundle().Only("namespace").String())
	uid := c.Kubectl("create", "configmap", "owner", "-n", o.Name, "-o", "jsonpath={.metadata.uid}").OK().Stdout
	bundle := o.Bundle().WithMetadata("ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+uid+"}]", "deployment")
	c.Apply(bundle.String())
	return c.Write("bundle.yaml", bundle.String())
}

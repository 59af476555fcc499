package main

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const manyObjects = 100_000

// dependents adds many custom resources to the cluster of the section scale, for the verdicts on their
// releases and for the commands that look at a whole cluster.
func dependents(c *harness.Cluster) {
	populate(c)
	owner := c.Kubectl("create", "service", "externalname", "owner", "--external-name=localhost", "-o", "jsonpath={.metadata.uid}").OK().Stdout
	withObjects := func(name string, count int, owners ...metav1.OwnerReference) {
		installCRDs(c, name, harness.SchemalessCRD(name+".example", "widgets", "Widget"))
		fill(c, name+".example", "widgets", "Widget", count, func(object *objects.Object) { object.SetOwnerReferences(owners) })
	}
	withObjects("few", 10)
	withObjects("owned", manyObjects, metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: "owner", UID: types.UID(owner)})
	lifeguard := c.InstallChart("", nil)
	lifeguard.Replica = lifeguard.StartReplica(lifeguard.Port)
	c.AwaitGuarded("default", "owned")

	m := interleaved(3,
		func() time.Duration { return timed(func() { c.Plugin("doctor").OK("Healthy") }) },
		func() time.Duration { return timed(func() { c.Plugin("check").Fails("default/few") }) },
		func() time.Duration { return timed(func() { c.Plugin("status").OK("widgets.few.example") }) },
		func() time.Duration { return timed(func() { c.Plugin("rescue", "--all").OK("nothing to rescue") }) })
	report("doctor: %v; check of every release: %v; status: %v; rescue --all: %v", short(m[0]), short(m[1]), short(m[2]), short(m[3]))

	took := interleaved(3, uninstallVerdict(c, "default", "owned", allowed))[0]
	report("a release with %d derived objects is allowed in %v; peak RSS so far %.1f MiB", manyObjects, short(took), mebibytes(c, lifeguard.PID(), peak))

	withObjects("many", manyObjects)
	m = interleaved(31, uninstallVerdict(c, "default", "few", refused), uninstallVerdict(c, "default", "many", refused))
	report("a verdict with 10 dependents: %v; with %d: %v", short(m[0]), manyObjects, short(m[1]))
}

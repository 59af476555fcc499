package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

const manyObjects = 100_000

func scale(c *harness.Cluster) {
	ctx := context.Background()
	populate(c)
	owner := c.Kubectl("create", "service", "externalname", "owner", "--external-name=localhost", "-o", "jsonpath={.metadata.uid}").OK().Stdout
	withObjects := func(name string, count int, owners ...metav1.OwnerReference) {
		installCRDs(c, name, harness.SchemalessCRD(name+".example", "widgets", "Widget"))
		fill(c, name+".example", "widgets", "Widget", count, func(object *objects.Object) { object.SetOwnerReferences(owners) })
	}
	withObjects("few", 10)
	withObjects("owned", manyObjects, metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: "owner", UID: types.UID(owner)})

	lifeguard := c.InstallChart("", nil)
	started := timed(func() { lifeguard.Replica = lifeguard.StartReplica(lifeguard.Port) })
	time.Sleep(30 * time.Second)
	report("%d CRDs of 100 kB, %d releases, %d custom resources: ready in %v, RSS %s, peak %.1f MiB", crdCount, releaseCount, manyObjects,
		short(started), memoryOf(c, lifeguard.PID()), mebibytes(c, lifeguard.PID(), peak))
	m := interleaved(3,
		func() time.Duration { return timed(func() { c.Plugin("doctor").OK("Healthy") }) },
		func() time.Duration { return timed(func() { c.Plugin("check").Fails("default/few") }) },
		func() time.Duration { return timed(func() { c.Plugin("status").OK("widgets.few.example") }) },
		func() time.Duration { return timed(func() { c.Plugin("rescue", "--all").OK("nothing to rescue") }) })
	report("doctor: %v; check of every release: %v; status: %v; rescue --all: %v", short(m[0]), short(m[1]), short(m[2]), short(m[3]))

	// A dry run of Helm's write gets the whole verdict, and places no hold.
	verdict := func(name string, allowed bool) func() time.Duration {
		return func() time.Duration {
			return timed(func() {
				_, err := c.Clients.CoreV1().Secrets("default").Patch(ctx, "sh.helm.release.v1."+name+".v1", types.MergePatchType,
					[]byte(`{"metadata":{"labels":{"status":"uninstalling"}}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
				harness.Check(c, harness.Unless(allowed == (err == nil), "the verdict on %s was %v", name, err))
			})
		}
	}
	report("a release with %d derived objects is allowed in %v; peak RSS so far %.1f MiB", manyObjects,
		short(interleaved(3, verdict("owned", true))[0]), mebibytes(c, lifeguard.PID(), peak))

	withObjects("many", manyObjects)
	m = interleaved(31, verdict("few", false), verdict("many", false))
	report("a verdict with 10 dependents: %v; with %d: %v", short(m[0]), manyObjects, short(m[1]))

	otherRemovers(c)

	lifeguard.Kill()
	unrelatedDeletes(c)
}

// otherRemovers times server-side dry runs, which get the whole verdict.
func otherRemovers(c *harness.Cluster) {
	ctx := context.Background()
	o := standin.Operator{Cluster: c, Name: "plain"}
	c.Apply(o.Bundle().Only("namespace").With("owner", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: owner, namespace: plain}\n").String())
	uid := c.Kubectl("get", "configmap/owner", "-n", o.Name, "-o", "jsonpath={.metadata.uid}").OK().Stdout
	file := c.Write("bundle.yaml", o.Bundle().WithMetadata("ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: "+uid+"}]", "deployment").String())
	c.Kubectl("apply", "--validate=false", "-f", file).OK()
	o.AddWidget("w")
	c.AwaitRegistered("configmap/owner", "-n", o.Name)

	dryRun := []string{metav1.DryRunAll}
	refused := func(remove func(context.Context, string, metav1.DeleteOptions) error, name string) func() time.Duration {
		return func() time.Duration {
			return timed(func() {
				harness.Check(c, harness.Unless(apierrors.IsForbidden(remove(ctx, name, metav1.DeleteOptions{DryRun: dryRun})), "%s was not refused", name))
			})
		}
	}
	record, err := c.Clients.CoreV1().Secrets("default").Get(ctx, "sh.helm.release.v1.few.v1", metav1.GetOptions{})
	harness.Check(c, err)
	record.Labels[helm.StatusLabel] = string(helm.PendingUpgrade)
	record.ObjectMeta = metav1.ObjectMeta{Name: "sh.helm.release.v1.few.v2", Labels: record.Labels}
	upgrade := func() time.Duration {
		return timed(func() {
			_, err := c.Clients.CoreV1().Secrets("default").Create(ctx, record, metav1.CreateOptions{DryRun: dryRun})
			harness.Check(c, err)
		})
	}
	m := interleaved(11, upgrade, refused(c.Clients.CRDs.Delete, o.CRD()), refused(c.Clients.CoreV1().Namespaces().Delete, o.Name),
		refused(c.Clients.CoreV1().ConfigMaps(o.Name).Delete, "owner"),
		func() time.Duration { return timed(func() { c.Plugin("check", "crd/"+o.CRD()).Fails("default/w") }) })
	report("an ordinary upgrade's record: %v; a verdict on a CRD: %v, on a Namespace: %v, on an owner: %v; check of a CRD: %v",
		short(m[0]), short(m[1]), short(m[2]), short(m[3]), short(m[4]))
	report("check -f of %d objects: %v", len(o.Bundle()), short(timed(func() { c.Plugin("check", "-f", file).Fails("default/w") })))
}

// unrelatedDeletes switches the registration on and off in turns. No server runs, so a delete that
// matched would fail.
func unrelatedDeletes(c *harness.Cluster) {
	ctx := context.Background()
	registrations := c.Clients.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configMaps := c.Clients.CoreV1().ConfigMaps("default")
	full, err := registrations.Get(ctx, "crd-lifeguard", metav1.GetOptions{})
	harness.Check(c, err)
	report("the registration of over %d guarded releases is %d kB", guardedReleases, len(encode(full.Webhooks))/1000)
	for _, tc := range []struct {
		what string
		meta metav1.ObjectMeta
	}{
		{"an object that Helm does not manage", metav1.ObjectMeta{Name: "unrelated"}},
		{"an object of an unguarded release", metav1.ObjectMeta{
			Name: "unrelated", Labels: map[string]string{helm.ManagedByLabel: helm.ManagedByHelm},
			Annotations: map[string]string{helm.NameAnnotation: "unguarded", helm.NamespaceAnnotation: "default"},
		}},
	} {
		deletes := func(registered bool) func() time.Duration {
			return func() time.Duration {
				_, err := kube.Edit(ctx, registrations, full.Name, func(live *kube.Registration) error {
					live.Webhooks = nil
					if registered {
						live.Webhooks = full.Webhooks
					}
					return nil
				})
				harness.Check(c, err)
				time.Sleep(100 * time.Millisecond)
				return interleaved(101, func() time.Duration {
					_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: tc.meta}, metav1.CreateOptions{})
					harness.Check(c, err)
					return timed(func() { harness.Check(c, configMaps.Delete(ctx, tc.meta.Name, metav1.DeleteOptions{})) })
				})[0]
			}
		}
		m := interleaved(15, deletes(true), deletes(false))
		report("deleting %s: %v, against %v without lifeguard (%+.1f%%)", tc.what, short(m[0]), short(m[1]), 100*(float64(m[0])/float64(m[1])-1))
	}
}

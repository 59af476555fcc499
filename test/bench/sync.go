package main

import (
	"fmt"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// syncs times the requests of an ordinary Argo CD sync, sent by kubectl: it prunes a ConfigMap, and applies the source.
func syncs(c *harness.Cluster, lifeguard *harness.Lifeguard) {
	const rounds = 21
	c.Apply(harness.SchemalessCRD("argoproj.io", "applications", "Application"))
	c.Kubectl("create", "namespace", "argocd").OK()
	c.Kubectl("create", "clusterrolebinding", "argocd", "--clusterrole=cluster-admin", "--serviceaccount=argocd:controller").OK()
	c.AwaitEstablished("applications.argoproj.io")
	// The other operator's Application does not exist, so no call is made for it.
	c.Apply("---\n" + `{apiVersion: argoproj.io/v1, kind: Application, metadata: {name: synced, namespace: argocd}, operation: {sync: {prune: true}}}`)
	c.Kubectl("patch", "application/synced", "-n", "argocd", "--subresource=status", "--type=merge", "-p", `{"status":{"resources":[
		{"group":"apps","kind":"Deployment","namespace":"synced","name":"controller-a"},
		{"kind":"ConfigMap","namespace":"synced","name":"old","requiresPruning":true}]}}`).OK()

	guarded, unguarded := syncOf(c, "synced"), syncOf(c, "unsynced")
	harness.Eventually(c, "the Application to be guarded", func() error {
		registration := c.Kubectl("get", "validatingwebhookconfiguration/crd-lifeguard", "-o", "json").OK()
		return harness.Unless(registration.Says("guarded-application"), "it is not")
	})
	m := interleaved(rounds, guarded, unguarded)
	lifeguard.AwaitMetric(fmt.Sprintf(`verdicts_total{action="delete-part",outcome="allowed"} %d`, rounds))
	report("a sync: %v, against %v unguarded (%+d ms)", short(m[0]), short(m[1]), (m[0] - m[1]).Milliseconds())
	c.Kubectl("delete", "application/synced", "-n", "argocd").OK()
	c.Kubectl("delete", "crd/applications.argoproj.io").OK()
}

// syncOf installs an operator with the marks of the Application of its name, and returns what times one sync of it.
func syncOf(c *harness.Cluster, name string) func() time.Duration {
	tracked := func(kind, object string) string {
		return fmt.Sprintf(`annotations: {%s: "%s:%s:%[2]s/%[4]s"}`, argocd.TrackingAnnotation, name, kind, object)
	}
	source := standin.Operator{Cluster: c, Name: name}.Bundle().WithMetadata(tracked("apps/Deployment", "controller-a"), "deployment").String()
	c.Apply(source)
	return func() time.Duration {
		const asArgoCD = "--as=system:serviceaccount:argocd:controller"
		c.Apply(fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: %s, %s}}", name, tracked("/ConfigMap", "old")))
		return timed(func() {
			c.Kubectl("delete", "configmap/old", "-n", name, asArgoCD).OK()
			c.Apply(source, asArgoCD)
		})
	}
}

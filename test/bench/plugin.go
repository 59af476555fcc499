package main

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// installCRDs installs a release whose chart is the given manifest.
func installCRDs(c *harness.Cluster, name, manifest string) {
	c.Write(name+"/templates/all.yaml", manifest)
	release := harness.Release{Cluster: c, Namespace: "default", Name: name,
		Chart: filepath.Dir(c.Write(name+"/Chart.yaml", "{apiVersion: v2, name: bench, version: 0.1.0}"))}
	release.Helm("install").OK()
}

func fill(c *harness.Cluster, group, plural, kind string, count int, complete func(*objects.Object)) {
	c.Kubectl("wait", "crd/"+plural+"."+group, "--for=condition=Established").OK()
	c.CreateMany(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}, kind, count, func(i int, object *objects.Object) {
		object.SetNamespace("default")
		object.SetName(fmt.Sprintf("object-%d", i))
		complete(object)
	})
}

func plugin(c *harness.Cluster) {
	c.Apply(harness.SchemalessCRD("wgpolicyk8s.io", "policyreports", "PolicyReport"))
	spec := policy("", 0, 1000)["spec"]
	result := func(age time.Duration) any {
		return map[string]any{"properties": map[string]any{"process": "background scan"}, "timestamp": map[string]any{"seconds": time.Now().Add(-age).Unix()}}
	}
	const all = " %d, skipped 0, failed 0"
	harness.Program(c, "kubectl-lifeguard")
	fmt.Println("| objects | backup | drain | restore | rescue | prune-reports |\n|---|---|---|---|---|---|")
	for _, count := range []int{1000, 10_000} {
		dir := harness.TempDir(c)
		name := fmt.Sprintf("size%d", count)
		measure := func(says string, args ...string) {
			var run harness.Result
			took := timed(func() { run = c.In(dir).Plugin(args...).OK(fmt.Sprintf(says, count)) })
			fmt.Printf(" %v, %d MiB |", short(took), run.Usage.(*syscall.Rusage).Maxrss>>10)
		}
		fmt.Printf("| %d |", count)
		installCRDs(c, name, harness.SchemalessCRD(name+".example", "widgets", "Widget"))
		fill(c, name+".example", "widgets", "Widget", count, func(object *objects.Object) { object.Object["spec"] = spec })
		measure(" %d objects in", "backup", name)
		measure(all, "drain", name, "--yes")
		backups, err := filepath.Glob(filepath.Join(dir, "lifeguard-drain-*"))
		harness.Check(c, err)
		// The CRD is in the backup, and exists.
		measure(" %d, skipped 1, failed 0", "restore", "-f", backups[0], "--yes")

		stuck := "stuck." + name + ".example"
		c.Apply(harness.SchemalessCRD(stuck, "widgets", "Widget"))
		fill(c, stuck, "widgets", "Widget", count, func(object *objects.Object) {
			object.Object["spec"] = spec
			object.SetFinalizers([]string{stuck + "/clean-up"})
		})
		harness.Check(c, c.Clients.Dynamic.Resource(c.CRD("widgets."+stuck).Readable()).Namespace("default").
			DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		measure(all, "rescue", "widgets."+stuck, "--yes")

		fill(c, "wgpolicyk8s.io", "policyreports", "PolicyReport", count, func(object *objects.Object) {
			object.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "kyverno"})
			object.Object["results"] = []any{result(0), result(0), result(0), result(72 * time.Hour)}
		})
		measure(all, "prune-reports", "--older-than=24h", "--yes")
		fmt.Println()
	}
}

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// installCRDs installs a release whose chart is the given manifest.
func installCRDs(c *harness.Cluster, name, manifest string) {
	c.NewRelease("default", name, manifest).Helm("install").OK()
}

func fill(c *harness.Cluster, group, plural, kind string, count int, complete func(*objects.Object)) {
	c.AwaitEstablished(plural + "." + group)
	c.CreateMany(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}, kind, count, func(i int, object *objects.Object) {
		object.SetNamespace("default")
		object.SetName(fmt.Sprintf("object-%d", i))
		complete(object)
	})
}

// allDone ends the tally of a command that did all it should.
const allDone = " %d, skipped 0, failed 0"

// plugin times each command beside the kubectl commands that it replaces.
func plugin(c *harness.Cluster) {
	c.Apply(harness.SchemalessCRD("wgpolicyk8s.io", "policyreports", "PolicyReport"))
	installCRDs(c, "small", harness.SchemalessCRD("small.example", "widgets", "Widget"))
	fillWidgets(c, "small", 10)
	surveys(c, "2 CRDs")
	for _, count := range []int{1000, 10_000} {
		name := fmt.Sprintf("size%d", count)
		installCRDs(c, name, harness.SchemalessCRD(name+".example", "widgets", "Widget"))
		saveAndRemove(c.In(harness.TempDir(c)), name, count)
		rescueAndPrune(c.In(harness.TempDir(c)), name, count)
	}
	var crds []string
	for i := range 96 {
		crds = append(crds, harness.SchemalessCRD(fmt.Sprintf("group%d.example", i/4), fmt.Sprintf("things%d", i), fmt.Sprintf("Thing%d", i)))
	}
	c.Apply(strings.Join(crds, "\n---\n"))
	c.AwaitEstablished()
	surveys(c, "100 CRDs")
}

// fillWidgets makes objects of about 1 kB, with a finalizer if one is given.
func fillWidgets(c *harness.Cluster, name string, count int, finalizers ...string) {
	spec := policy("", 0, 1000)["spec"]
	fill(c, name+".example", "widgets", "Widget", count, func(object *objects.Object) {
		object.Object["spec"] = spec
		object.SetFinalizers(finalizers)
	})
}

func shell(c *harness.Cluster, script string) *command {
	return &command{t: c, run: func() harness.Result { return harness.Run(c, c.Command("bash", "-eo", "pipefail", "-c", script)).OK() }}
}

func ours(c *harness.Cluster, says string, args ...string) *command {
	return &command{t: c, run: func() harness.Result { return c.Plugin(args...).OK(says) }}
}

// oursFailing is ours for a command that finds a problem.
func oursFailing(c *harness.Cluster, says string, args ...string) *command {
	return &command{t: c, run: func() harness.Result { return c.Plugin(args...).Fails(says) }}
}

// surveys times the commands that look at a whole cluster, in which nothing is stuck.
func surveys(c *harness.Cluster, size string) {
	doctor := ours(c, "Healthy", "doctor")
	byHand := shell(c, "kubectl api-resources --verbs=list -o name | xargs -n 1 kubectl get -A >/dev/null")
	status := oursFailing(c, "widgets.small.example", "status")
	check := oursFailing(c, "default/small", "check")
	rescue := ours(c, "nothing to rescue", "rescue", "--all")
	interleaved(3, doctor.time, byHand.time, status.time, check.time, rescue.time)
	compare("doctor with "+size, doctor, byHand)
	report("there, status: %v; check: %v; rescue --all: %v", status, check, rescue)
}

func saveAndRemove(c *harness.Cluster, name string, count int) {
	resource := "widgets." + name + ".example"
	fillWidgets(c, name, count)
	backup := ours(c, fmt.Sprintf(" %d objects in", count), "backup", name)
	get := shell(c, "kubectl get "+resource+" -o json | gzip >all.json.gz")
	interleaved(5, backup.time, get.time)
	compare(fmt.Sprintf("backup of %d", count), backup, get)

	// Both read one file: a backup without its CRD, and so without its header.
	shell(c, "awk '/^---$/ { n++ } n > 1' $(ls lifeguard-backup-* | head -1) >objects.yaml").time()
	drain := ours(c, fmt.Sprintf(allDone, count), "drain", name, "--yes")
	restore := ours(c, fmt.Sprintf(allDone, count), "restore", "-f", "objects.yaml", "--yes")
	remove := shell(c, "kubectl delete "+resource+" --all --wait=false >/dev/null")
	create := shell(c, "kubectl create -f objects.yaml >/dev/null")
	interleaved(3, func() time.Duration { return drain.time() + restore.time() }, func() time.Duration { return remove.time() + create.time() })
	compare(fmt.Sprintf("drain of %d", count), drain, remove)
	compare(fmt.Sprintf("restore of %d", count), restore, create)
	drain.time()
}

func rescueAndPrune(c *harness.Cluster, name string, count int) {
	resource := "widgets." + name + ".example"
	fillWidgets(c, name, count, name+".example/clean-up")
	harness.Check(c, c.Clients.Dynamic.Resource(c.CRD(resource).Readable()).Namespace("default").
		DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	once(fmt.Sprintf("rescue of %d", count), ours(c, fmt.Sprintf(allDone, count), "rescue", resource, "--yes"))

	result := func(age time.Duration) any {
		return map[string]any{"properties": map[string]any{"process": "background scan"}, "timestamp": map[string]any{"seconds": time.Now().Add(-age).Unix()}}
	}
	fill(c, "wgpolicyk8s.io", "policyreports", "PolicyReport", count, func(object *objects.Object) {
		object.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "kyverno"})
		object.Object["results"] = []any{result(0), result(0), result(0), result(72 * time.Hour)}
	})
	once(fmt.Sprintf("prune-reports of %d", count), ours(c, fmt.Sprintf(allDone, count), "prune-reports", "--older-than=24h", "--yes"))
}

// large takes many objects through each command once, for the plugin's memory.
func large(c *harness.Cluster) {
	dir := harness.TempDir(c)
	c = c.In(dir)
	installCRDs(c, "large", harness.SchemalessCRD("large.example", "widgets", "Widget"))
	fillWidgets(c, "large", manyObjects, "large.example/clean-up")
	once("backup", ours(c, fmt.Sprintf(" %d objects in", manyObjects), "backup", "large"))
	once("check", oursFailing(c, "would be erased", "check", "large"))
	// No operator runs, so the objects stay for the rescue.
	once("drain", oursFailing(c, fmt.Sprintf("Deleted %d,", manyObjects), "drain", "large", "--yes", "--timeout=0s"))
	once("doctor", oursFailing(c, "is gone", "doctor"))
	once("rescue", ours(c, fmt.Sprintf(allDone, manyObjects), "rescue", "widgets.large.example", "--yes"))
	backups, err := filepath.Glob(filepath.Join(dir, "lifeguard-backup-*"))
	harness.Check(c, err)
	once("restore", ours(c, fmt.Sprintf("Created %d,", manyObjects), "restore", "-f", backups[0], "--yes"))
}

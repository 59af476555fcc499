//go:build slow

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
)

func chartMemoryLimit(t *testing.T) int64 {
	t.Helper()
	file, err := os.ReadFile(harness.Path("deploy", "chart", "values.yaml"))
	harness.Check(t, err)
	var values struct {
		Resources struct {
			Limits struct{ Memory resource.Quantity }
		}
	}
	harness.Check(t, yaml.Unmarshal(file, &values))
	return values.Resources.Limits.Memory.Value()
}

func TestLargeObjectsStayWithinTheChartsMemoryLimit(t *testing.T) {
	// Not beside other tests, whose deadlines it would use up.
	c := harness.Start(t)
	const safeCRD = "widgets.large.example"
	lifeguard := c.InstallChart(quickValues+"verdictTimeout: 25s\nsafeFinalizers: [{crd: "+safeCRD+", finalizer: large.example/safe}]", nil)
	lifeguard.MemoryCap = chartMemoryLimit(t)
	replica := lifeguard.StartReplica(lifeguard.Port)
	fill := func(s situation, count int, complete func(i int, object *objects.Object)) {
		c.CreateMany(schema.GroupVersionResource{Group: s.group, Version: "v1", Resource: "widgets"}, "Widget", count, func(i int, object *objects.Object) {
			object.SetNamespace(s.name)
			object.SetName(fmt.Sprintf("w%04d", i))
			complete(i, object)
		})
	}

	t.Log("2,000 derived objects with 100 kB of annotations, after a first page of small ones")
	annotated := newSituation(c, "annotated")
	annotated.install([]string{annotated.crd()}, annotated.widget("zz-last", ""), localService(annotated.name, "scanned"))
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: "scanned", UID: types.UID(annotated.get("{.metadata.uid}", "service/scanned"))}
	fill(annotated, 2020, func(i int, object *objects.Object) {
		object.SetOwnerReferences([]metav1.OwnerReference{owner})
		if i >= 20 {
			object.SetAnnotations(map[string]string{"example.com/applied": strings.Repeat("y", 100_000)})
		}
	})
	c.AwaitGuarded(annotated.name, annotated.name)
	// On a busy machine a verdict can run out of time, which is no matter here.
	harness.Eventually(t, "a verdict that reads every object", func() error {
		var verdicts sync.WaitGroup
		verdicts.Go(func() { c.Kubectl("delete", "crd/widgets."+annotated.group, "--dry-run=server") })
		defer verdicts.Wait()
		refusal := c.Kubectl("delete", "crd/widgets."+annotated.group, "--dry-run=server")
		_, err := replica.Get("/healthz")
		harness.Check(t, err)
		return harness.Unless(refusal.Says("1 Widget object would be erased: annotated/zz-last"), "%s", refusal.Output)
	})

	t.Log("220 objects of 900 kB that wait for a safe finalizer")
	large := newSituation(c, "large")
	create(c, large.crd(), large.controller(), large.widget("probe", ""))
	fill(large, 220, func(_ int, object *objects.Object) {
		object.SetFinalizers([]string{"large.example/safe"})
		object.Object["spec"] = map[string]any{"blob": strings.Repeat("x", 900_000)}
	})
	metadata := c.Clients.Metadata.Resource(c.CRD(safeCRD).Readable()).Namespace(large.name)
	harness.Check(t, metadata.DeleteCollection(t.Context(), metav1.DeleteOptions{}, listAll))
	c.Kubectl("delete", "deployment/operator", "-n", large.name).OK()
	replica.Await(t, func() error {
		left, err := metadata.List(t.Context(), metav1.ListOptions{Limit: 1})
		return harness.Unless(err == nil && len(left.Items) == 0, "some are left, or %v", err)
	})
	wantEqual(t, 220, len(savedByServer(t, c, safeCRD)))
}

func TestLargeInputIsRefusedByRestore(t *testing.T) {
	c, _ := shared(t)
	restore := func(memory int64, file string) harness.Result {
		program, args := harness.Capped(memory, harness.Program(t, "kubectl-lifeguard"), "restore", "-f", file, "--yes")
		return harness.Run(t, c.Command(program, args...))
	}
	restore(1<<30, "/dev/zero").Exits(2, "larger than the limit of 256 MiB", "Nothing was created")
	// Which shows that the cap is real.
	restore(200<<20, "/dev/zero").Exits(2, "fatal error")

	sparse := filepath.Join(t.TempDir(), "sparse.yaml")
	harness.Check(t, os.WriteFile(sparse, nil, 0o600))
	harness.Check(t, os.Truncate(sparse, 1<<30+1))
	restore(200<<20, sparse).Exits(2, "larger than the limit of 1024 MiB")
}

func TestLargeErasuresAreSavedWithinTheChartsMemoryLimit(t *testing.T) {
	const count = 100_000
	c := harness.Start(t)
	lifeguard := c.InstallChart("", nil)
	lifeguard.MemoryCap = chartMemoryLimit(t)
	replica := lifeguard.StartReplica(lifeguard.Port)
	s := newSituation(c, "many")
	create(c, s.crd(), s.widget("first", ""))
	c.CreateMany(schema.GroupVersionResource{Group: s.group, Version: "v1", Resource: "widgets"}, "Widget", count-1, func(i int, object *objects.Object) {
		object.SetNamespace(s.name)
		object.SetName(fmt.Sprintf("w%06d", i))
		object.Object["spec"] = map[string]any{"random": manifest.Noise(250), "text": strings.Repeat("some text ", 50)}
	})
	crd := "crd/widgets." + s.group
	c.Kubectl("annotate", crd, "crd-lifeguard.io/allow-delete=erase").OK()
	start := time.Now()
	attempts := 0
	var deletion harness.Result
	for attempts == 0 || deletion.Says("still being saved") && attempts < 20 {
		attempts++
		deletion = c.Kubectl("delete", crd, "--wait=false")
	}
	deletion.OK(fmt.Sprintf("Saved %d objects", count))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", replica.PID()))
	harness.Check(t, err)
	t.Logf("allowed at attempt %d, after %v; %s", attempts, time.Since(start).Round(time.Second), regexp.MustCompile(`VmHWM.*`).Find(status))
	c.Plugin("restore").OK(fmt.Sprintf("%d objects", count)).Omits("incomplete")
	wantEqual(t, count, len(savedByServer(t, c, "widgets."+s.group)))
}

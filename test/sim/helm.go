package sim

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func (o *operator) markForHelm(object *unstructured.Unstructured) {
	object.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})
	object.SetAnnotations(map[string]string{"meta.helm.sh/release-name": o.name, "meta.helm.sh/release-namespace": o.name})
}

func (o *operator) installRelease() {
	o.charts = []standin.Bundle{recording.Operator(o.name).Without("namespace")}
	o.load(o.encodeRecord(1, "deployed", nil))
}

func (o *operator) record(revision int) ref {
	return ref{"secrets", o.name, fmt.Sprintf("sh.helm.release.v1.%s.v%d", o.name, revision)}
}

// revisions returns those that are stored, the oldest first.
func (o *operator) revisions() []int {
	var stored []int
	for i := range o.charts {
		if o.has(o.record(i + 1)) {
			stored = append(stored, i+1)
		}
	}
	return stored
}

// releaseStatus is that of the newest revision, or "" if the release is gone.
func (o *operator) releaseStatus() string {
	stored := o.revisions()
	if len(stored) == 0 {
		return ""
	}
	return o.get(o.record(slices.Max(stored))).GetLabels()["status"]
}

// encodeRecord makes a record as Helm writes it during an attempt, which may be nil. Like Helm, it states no
// resourceVersion and no annotation. It leaves out the gzip, which Helm does not require.
func (o *operator) encodeRecord(revision int, status string, a *attempt) *unstructured.Unstructured {
	info := map[string]any{"status": status}
	lastRun := map[string]any{}
	if status == "uninstalling" {
		info["deleted"] = a.start.Format(time.RFC3339Nano)
		if a.command == recording.UninstallWithHook {
			lastRun = map[string]any{"phase": "Running", "started_at": a.start.Format(time.RFC3339Nano)}
		}
		if len(a.sentOf(recording.HookCreations)) > 0 {
			lastRun["phase"] = "Succeeded"
		}
	}
	release := map[string]any{
		"name": o.name, "namespace": o.name, "version": revision, "info": info, "manifest": o.charts[revision-1].String(),
		"hooks": []any{map[string]any{
			"name": recording.HookName, "kind": "ConfigMap", "manifest": recording.Hook(o.name), "events": []string{"pre-delete"},
			"delete_policies": []string{"before-hook-creation", "hook-succeeded"}, "last_run": lastRun,
		}},
	}
	if o.tool == helm4 {
		release["apply_method"] = "ssa"
	}
	plain, err := json.Marshal(release)
	harness.Check(o.world.t, err)
	value := base64.StdEncoding.EncodeToString(plain)
	secret := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
		"data": map[string]any{"release": base64.StdEncoding.EncodeToString([]byte(value))},
	}}
	secret.SetNamespace(o.name)
	secret.SetName(o.record(revision).name)
	secret.SetLabels(map[string]string{"owner": "helm", "name": o.name, "status": status, "version": strconv.Itoa(revision)})
	return secret
}

func revisionOf(write recording.Write) int {
	revision, _ := strconv.Atoi(write.Name[strings.LastIndex(write.Name, ".v")+2:])
	return revision
}

// helmRun fits the recordings, whose release has one revision and the whole chart, to a release with a history.
type helmRun struct {
	operator *operator
	// stored are the revisions at the start. An upgrade adds the last of the operator's charts.
	stored    []int
	isUpgrade bool
}

// newHelmRun prepares an uninstall or an upgrade, which drops the objects of some keys.
func (o *operator) newHelmRun(command string, dropped []string) helmRun {
	run := helmRun{operator: o, stored: o.revisions(), isUpgrade: command == recording.Upgrade}
	if run.isUpgrade {
		current := slices.Max(run.stored)
		o.charts = append(o.charts[:current], o.charts[current-1].Without(dropped...))
	}
	return run
}

// fit returns the writes that stand for a recorded one.
func (r helmRun) fit(write recording.Write) []recording.Write {
	o, current := r.operator, slices.Max(r.stored)
	if write.IsRecord() {
		revisions := []int{current + revisionOf(write) - 1}
		if write.Verb == "delete" {
			revisions = r.stored
		}
		var writes []recording.Write
		for _, revision := range revisions {
			write.Name = o.record(revision).name
			writes = append(writes, write)
		}
		return writes
	}
	lists := func(revision int) bool {
		return slices.ContainsFunc(o.charts[revision-1], func(m standin.Manifest) bool { return o.ref(m.Key) == targetOf(write) })
	}
	stays := r.isUpgrade && lists(current+1)
	if write.Name == recording.HookName || lists(current) && stays == (write.Verb != "delete") {
		return []recording.Write{write}
	}
	return nil
}

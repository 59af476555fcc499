package e2e

import (
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// scanner keeps reports as Kyverno's aggregator does: it merges new results into the existing
// report, and never asks whether the policy of an old one still matches.
type scanner struct {
	t       *testing.T
	reports dynamic.ResourceInterface
	kind    schema.GroupVersionKind
}

func (s scanner) scan(name string, age time.Duration, process string, policies ...string) {
	s.t.Helper()
	report, err := s.reports.Get(background, name, getLive)
	if apierrors.IsNotFound(err) {
		report = &objects.Object{}
		report.SetGroupVersionKind(s.kind)
		report.SetName(name)
		report.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "kyverno"})
		report, err = s.reports.Create(background, report, metav1.CreateOptions{})
	}
	harness.Check(s.t, err)
	results, _ := report.Object["results"].([]any)
	results = slices.DeleteFunc(results, func(r any) bool { return slices.Contains(policies, r.(map[string]any)["policy"].(string)) })
	for _, policy := range policies {
		results = append(results, map[string]any{
			"policy": policy, "rule": "check", "source": "kyverno", "properties": map[string]any{"process": process},
			"timestamp": map[string]any{"seconds": time.Now().Add(-age).Unix()},
		})
	}
	report.Object["results"] = results
	_, err = s.reports.Update(background, report, metav1.UpdateOptions{})
	harness.Check(s.t, err)
}

func TestPruneReportsDeletesOnlyWhatAScanRebuilds(t *testing.T) {
	c, _ := shared(t)
	const day, scanned = 24 * time.Hour, "background scan"
	for _, api := range []struct{ group, plural, kind string }{{"wgpolicyk8s.io", "policyreports", "PolicyReport"}, {"openreports.io", "reports", "Report"}} {
		dir := t.TempDir()
		c.Apply(harness.SchemalessCRD(api.group, api.plural, api.kind))
		resource := schema.GroupVersionResource{Group: api.group, Version: "v1", Resource: api.plural}
		kyverno := scanner{t: t, reports: c.Clients.Dynamic.Resource(resource).Namespace("default"), kind: resource.GroupVersion().WithKind(api.kind)}
		harness.Eventually(t, api.plural, func() error {
			_, err := kyverno.reports.List(t.Context(), listAll)
			return err
		})
		for _, name := range []string{"stale", "foreign", "all-old", "admission"} {
			kyverno.scan(name, 3*day, scanned, "narrowed", "still-matches")
		}
		for _, name := range []string{"stale", "foreign", "current", "admission"} {
			kyverno.scan(name, 0, scanned, "still-matches")
		}
		kyverno.scan("admission", 0, "admission review", "on-write")
		c.Kubectl("label", api.plural+"."+api.group, "foreign", "app.kubernetes.io/managed-by-").OK()
		before := c.Stored(api.group, api.plural)
		wantEqual(t, 2, len(before["default/stale"]["results"].([]any)))

		c.In(dir).Plugin("prune-reports", "--older-than=24h", "--yes").OK("Deleted 1", "default/stale", "only admission would bring back")
		wantEqual(t, 1, len(backedUp(t, dir, "reports")))
		kyverno.scan("stale", 0, scanned, "still-matches")
		after := c.Stored(api.group, api.plural)
		rebuilt := &objects.Object{Object: after["default/stale"]}
		if len(rebuilt.Object["results"].([]any)) != 1 || rebuilt.GetUID() == (&objects.Object{Object: before["default/stale"]}).GetUID() {
			t.Errorf("the report was not rebuilt: %v", rebuilt)
		}
		before["default/stale"] = after["default/stale"]
		wantEqual(t, before, after)
	}
}

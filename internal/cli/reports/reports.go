// Package reports decides which of Kyverno's policy reports hold results that no scan refreshes.
// Kyverno merges new results into a report, and never drops one whose policy has stopped matching.
package reports

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

// Selector matches the reports that Kyverno rebuilds.
const Selector = "app.kubernetes.io/managed-by=kyverno"

// CRDs are the reports' CRDs, of which a cluster may have any.
var CRDs = []string{
	"policyreports.wgpolicyk8s.io", "clusterpolicyreports.wgpolicyk8s.io",
	"reports.openreports.io", "clusterreports.openreports.io",
}

// PolicyCRDs hold the policies that say whether a scan evaluates them.
var PolicyCRDs = []string{
	"clusterpolicies.kyverno.io", "policies.kyverno.io",
	"validatingpolicies.policies.kyverno.io", "namespacedvalidatingpolicies.policies.kyverno.io",
	"imagevalidatingpolicies.policies.kyverno.io", "namespacedimagevalidatingpolicies.policies.kyverno.io",
}

// classicSource is that of the results of a Policy or a ClusterPolicy. Each newer kind has its own, as "KyvernoValidatingPolicy".
const classicSource = "kyverno"

// Decision is what to do with a report. It completes "N reports ...".
type Decision string

// Only a Stale report is deleted.
const (
	Stale         Decision = "with a stale result beside a fresh one"
	Current       Decision = "with only current results"
	AllOld        Decision = "with only old results, where no scan may be running"
	AdmissionOnly Decision = "with a result that only admission would bring back"
	Unclear       Decision = "with a result whose age is unknown"
)

type result struct {
	Policy     string            `json:"policy"`
	Rule       string            `json:"rule"`
	Source     string            `json:"source"`
	Properties map[string]string `json:"properties"`
	Timestamp  struct {
		Seconds int64 `json:"seconds"`
	} `json:"timestamp"`
}

// Policies says, for each rule of each existing policy, whether a background scan evaluates it.
type Policies map[rule]bool

// rule has no name for a policy of the newer kinds, which is scanned whole or not at all.
type rule struct{ source, policy, name string }

// Add takes in an object of one of the PolicyCRDs.
func (p Policies) Add(object *objects.Object) error {
	var policy struct {
		Spec struct {
			Background *bool            `json:"background"`
			Rules      []map[string]any `json:"rules"`
			Evaluation struct {
				Mode       string `json:"mode"`
				Background struct {
					Enabled *bool `json:"enabled"`
				} `json:"background"`
			} `json:"evaluation"`
		} `json:"spec"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy)
	if kind := object.GroupVersionKind(); kind.Group == "policies.kyverno.io" {
		evaluation := policy.Spec.Evaluation
		source := "Kyverno" + strings.TrimPrefix(kind.Kind, "Namespaced")
		p[rule{source: source, policy: objects.Name(object)}] = ptr.Deref(evaluation.Background.Enabled, true) && cmp.Or(evaluation.Mode, "Kubernetes") == "Kubernetes"
		return err
	}
	background := policy.Spec.Background == nil || *policy.Spec.Background
	for _, r := range policy.Spec.Rules {
		name, _ := r["name"].(string)
		p[rule{classicSource, objects.Name(object), name}] = background && (r["validate"] != nil || r["verifyImages"] != nil)
	}
	return err
}

var admissionSources = []string{"KyvernoMutatingPolicy", "KyvernoGeneratingPolicy", "MutatingAdmissionPolicy"}

// scanned reports whether a scan would bring a result back. The result's own word dates from when it
// was written, so the policy as it is now has the last one.
func (p Policies) scanned(r result) bool {
	if r.Properties["process"] == "admission review" || slices.Contains(admissionSources, r.Source) {
		return false
	}
	var name string
	if r.Source == classicSource {
		name = strings.TrimPrefix(strings.TrimPrefix(r.Rule, "autogen-cronjob-"), "autogen-")
	}
	if scanned, known := p[rule{r.Source, r.Policy, name}]; known {
		return scanned
	}
	return r.Properties["process"] == "background scan"
}

// Decide judges a report. A result is stale if it is older than cutoff; a fresh one beside it shows
// that scans are running, and so that the report will come back.
func Decide(report *objects.Object, cutoff time.Time, policies Policies) Decision {
	var parsed struct {
		Results []result `json:"results"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(report.Object, &parsed) != nil {
		return Unclear
	}
	stale := 0
	lost := false
	for _, r := range parsed.Results {
		if r.Timestamp.Seconds == 0 {
			return Unclear
		}
		if time.Unix(r.Timestamp.Seconds, 0).Before(cutoff) {
			stale++
		}
		lost = lost || !policies.scanned(r)
	}
	switch {
	case stale == 0:
		return Current
	case stale == len(parsed.Results):
		return AllOld
	case lost:
		return AdmissionOnly
	}
	return Stale
}

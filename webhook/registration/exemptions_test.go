package registration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

func TestOnlyExemptionsSurviveAWrite(t *testing.T) {
	own := oneOf(corev1.LabelMetadataName, "system")
	platforms := noneOf("control-plane", "true")
	for name, tc := range map[string]struct {
		wanted, live, want *metav1.LabelSelector
		reported           string
	}{
		"nothing added":          {selector(own), selector(own), selector(own), ""},
		"added in front":         {selector(own), selector(platforms, own), selector(platforms, own), "control-plane notin (true)"},
		"added to none":          {selector(), selector(platforms), selector(platforms), "control-plane notin (true)"},
		"while ours changes":     {selector(own), selector(oneOf(corev1.LabelMetadataName, "old"), platforms), selector(own, platforms), "control-plane notin (true)"},
		"a narrowing to a few":   {selector(own), selector(own, oneOf("team", "a")), selector(own), ""},
		"the same, by a label":   {selector(), &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}, selector(), ""},
		"our own earlier list":   {selector(noneOf(helm.NameLabel, "b")), selector(noneOf(helm.NameLabel, "a")), selector(noneOf(helm.NameLabel, "b")), ""},
		"our own, still current": {selector(platforms), selector(platforms), selector(platforms), ""},
	} {
		got, added := withExemptions(tc.wanted, tc.live)
		if !equality.Semantic.DeepEqual(got, tc.want) || asText(added) != tc.reported {
			t.Errorf("%s: got %v and %q", name, got, asText(added))
		}
	}
}

package registration

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// exemptions are what a platform has added to the selectors, to keep webhooks away from its own namespaces
// and objects. It would add them again after each write, so lifeguard keeps and reports them.
type exemptions struct {
	namespaces, objects []metav1.LabelSelectorRequirement
}

// keepExemptions adds those of the live webhooks to the wanted ones, and returns them.
func keepExemptions(wanted, live []registrationv1.ValidatingWebhook) (kept exemptions) {
	for i := range wanted {
		entry := &wanted[i]
		at := slices.IndexFunc(live, func(other registrationv1.ValidatingWebhook) bool { return other.Name == entry.Name })
		if at < 0 {
			continue
		}
		var namespaces, objects []metav1.LabelSelectorRequirement
		entry.NamespaceSelector, namespaces = withExemptions(entry.NamespaceSelector, live[at].NamespaceSelector)
		entry.ObjectSelector, objects = withExemptions(entry.ObjectSelector, live[at].ObjectSelector)
		kept.namespaces = append(kept.namespaces, namespaces...)
		kept.objects = append(kept.objects, objects...)
	}
	return kept
}

// withExemptions returns a wanted selector with the exemptions of a live one, and those.
func withExemptions(wanted, live *metav1.LabelSelector) (_ *metav1.LabelSelector, added []metav1.LabelSelectorRequirement) {
	var rest []metav1.LabelSelectorRequirement
	for _, requirement := range requirementsOf(live) {
		if isExemption(requirement, wanted) {
			added = append(added, requirement)
		} else {
			rest = append(rest, requirement)
		}
	}
	if live != nil && len(live.MatchLabels) == 0 && equality.Semantic.DeepEqual(rest, wanted.MatchExpressions) {
		// In the platform's own order.
		return live, added
	}
	return selector(slices.Concat(wanted.MatchExpressions, added)...), added
}

func isExemption(requirement metav1.LabelSelectorRequirement, wanted *metav1.LabelSelector) bool {
	excludes := requirement.Operator == metav1.LabelSelectorOpNotIn || requirement.Operator == metav1.LabelSelectorOpDoesNotExist
	isWanted := slices.ContainsFunc(wanted.MatchExpressions, func(own metav1.LabelSelectorRequirement) bool {
		return equality.Semantic.DeepEqual(own, requirement)
	})
	// An earlier list of guarded releases is lifeguard's own.
	return excludes && !isWanted && requirement.Key != helm.NameLabel
}

func requirementsOf(selector *metav1.LabelSelector) []metav1.LabelSelectorRequirement {
	if selector == nil {
		return nil
	}
	return selector.MatchExpressions
}

// asText gives some requirements as kubectl's -l takes them, each once.
func asText(requirements []metav1.LabelSelectorRequirement) string {
	words := sets.New[string]()
	for _, requirement := range requirements {
		words.Insert(metav1.FormatLabelSelector(selector(requirement)))
	}
	return strings.Join(sets.List(words), ",")
}

package registration

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
)

// coreResources are those of the core group that a chart can hold. Managed clusters reject webhooks on Nodes
// and PersistentVolumes, so a hold leaves those to the admission policy.
var coreResources = []string{
	"configmaps", "endpoints", "limitranges", "namespaces", "persistentvolumeclaims", "pods", "podtemplates",
	"replicationcontrollers", "resourcequotas", "secrets", "serviceaccounts", "services",
}

// sparedGroups get no rule for all their resources. No webhook is called for the first, and managed clusters
// keep webhooks away from the others.
var sparedGroups = []string{
	registrationv1.GroupName, "", "authentication.k8s.io", "authorization.k8s.io", "certificates.k8s.io", "events.k8s.io",
}

// chartKinds are the rules for whatever a chart can hold. They name each API group, because managed clusters
// reject a rule for all.
func (g guardRules) chartKinds(scope registrationv1.ScopeType, operations ...registrationv1.OperationType) []registrationv1.RuleWithOperations {
	rules := []registrationv1.RuleWithOperations{match.Rule(coreGroup, coreResources, operations...)}
	if groups := sets.New(g.apiGroups...).Delete(sparedGroups...); len(groups) > 0 {
		rules = append(rules, match.Rule(sets.List(groups), match.Everything, operations...))
	}
	for i := range rules {
		rules[i].Scope = &scope
	}
	return rules
}

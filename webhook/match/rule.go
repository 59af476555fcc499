package match

import (
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Everything is the wildcard of a rule.
var Everything = []string{"*"}

// Rule builds a rule for every version, so that the API server converts nothing for it. It states every
// default, so that it compares equal to what the API server stores.
func Rule(groups, resources []string, operations ...registrationv1.OperationType) registrationv1.RuleWithOperations {
	return registrationv1.RuleWithOperations{
		Operations: operations,
		Rule:       registrationv1.Rule{APIGroups: groups, APIVersions: Everything, Resources: resources, Scope: new(registrationv1.AllScopes)},
	}
}

// Rules builds a rule for each API group of some resources.
func Rules(resources sets.Set[schema.GroupResource], operation registrationv1.OperationType) []registrationv1.RuleWithOperations {
	byGroup := map[string][]string{}
	for resource := range resources {
		byGroup[resource.Group] = append(byGroup[resource.Group], resource.Resource)
	}
	var rules []registrationv1.RuleWithOperations
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		rules = append(rules, Rule([]string{group}, slices.Sorted(slices.Values(byGroup[group])), operation))
	}
	return rules
}

package match

import registrationv1 "k8s.io/api/admissionregistration/v1"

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

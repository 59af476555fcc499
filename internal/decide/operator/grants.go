package operator

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// grants are the rules under which one subject may update or patch.
type grants []grant

// grant is the rules of one binding. It has a namespace if that is a RoleBinding.
type grant struct {
	namespace string
	rules     []rbacv1.PolicyRule
}

func allows(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, rbacv1.ResourceAll)
}

// ruleFilter says which rules count.
type ruleFilter int

const (
	anyRule ruleFilter = iota
	// namingGroup leaves out the rules that reach the CRD's API group only by a wildcard.
	namingGroup
)

// writable returns the objects of a CRD that the grants may write. A subresource does not count.
func (g grants) writable(crd *model.CRD, filter ruleFilter) Scope {
	var scope Scope
	for _, granted := range g {
		if granted.namespace != "" && !crd.Namespaced {
			continue
		}
		for _, rule := range granted.rules {
			reachesGroup := slices.Contains(rule.APIGroups, crd.Group) || filter == anyRule && allows(rule.APIGroups, crd.Group)
			if reachesGroup && allows(rule.Resources, crd.Plural) {
				scope = append(scope, reach{namespace: granted.namespace, names: rule.ResourceNames})
			}
		}
	}
	return scope
}

// reach reports whether any rule is about an API group, which for most workloads and most groups none is.
func (g grants) reach(group string) bool {
	for i := range g {
		for j := range g[i].rules {
			if allows(g[i].rules[j].APIGroups, group) {
				return true
			}
		}
	}
	return false
}

// writesStatus reports whether the grants may write the status of some resource of an API group.
func (g grants) writesStatus(group string) bool {
	isStatus := func(resource string) bool {
		return resource == rbacv1.ResourceAll || strings.HasSuffix(resource, "/status")
	}
	for _, granted := range g {
		for _, rule := range granted.rules {
			if allows(rule.APIGroups, group) && slices.ContainsFunc(rule.Resources, isStatus) {
				return true
			}
		}
	}
	return false
}

// writesCRD reports whether the grants may write this very CRD, by its name.
func (g grants) writesCRD(crd *model.CRD) bool {
	for _, granted := range g {
		for _, rule := range granted.rules {
			isAboutCRDs := allows(rule.APIGroups, model.CRDKind.Group) && allows(rule.Resources, "customresourcedefinitions")
			if granted.namespace == "" && isAboutCRDs && slices.Contains(rule.ResourceNames, crd.Name) {
				return true
			}
		}
	}
	return false
}

package rights

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
)

// Grants are the rules under which one account may update or patch.
type Grants []grant

type grant struct {
	namespace string
	rules     []rbacv1.PolicyRule
}

// Scope is the objects of one resource that an account may write. An empty Scope holds none.
type Scope []reach

// reach is limited by a RoleBinding's namespace and a rule's resourceNames, where there are any.
type reach struct {
	namespace string
	names     []string
}

// Everywhere holds every object.
var Everywhere = Scope{{}}

// Holds reports whether an object is within the scope.
func (s Scope) Holds(namespace, name string) bool {
	return slices.ContainsFunc(s, func(r reach) bool {
		return (r.namespace == "" || r.namespace == namespace) && (len(r.names) == 0 || slices.Contains(r.names, name))
	})
}

// IsEverywhere reports whether the scope holds every object.
func (s Scope) IsEverywhere() bool {
	return slices.ContainsFunc(s, func(r reach) bool { return r.namespace == "" && len(r.names) == 0 })
}

// Namespace returns the one namespace that holds the whole scope, or "" if there is none.
func (s Scope) Namespace() string {
	if len(s) == 0 || slices.ContainsFunc(s, func(r reach) bool { return r.namespace != s[0].namespace }) {
		return ""
	}
	return s[0].namespace
}

func allows(list []string, value string) bool {
	return slices.Contains(list, value) || slices.Contains(list, rbacv1.ResourceAll)
}

// Control returns the objects of a CRD that the account controls. It must be able to write the
// resource itself. Unless its chart ships the CRD, the rule must also name the group, and the account
// must be able to write some status there: a mere client of an API does not report status.
func (g Grants) Control(crd *crds.CRD, shipped bool) Scope {
	var scope Scope
	for _, granted := range g {
		if granted.namespace != "" && !crd.Namespaced {
			continue
		}
		for _, rule := range granted.rules {
			if allows(rule.APIGroups, crd.Group) && allows(rule.Resources, crd.Plural) &&
				(shipped || slices.Contains(rule.APIGroups, crd.Group) && g.writesStatus(crd.Group)) {
				scope = append(scope, reach{namespace: granted.namespace, names: rule.ResourceNames})
			}
		}
	}
	return scope
}

func (g Grants) writesStatus(group string) bool {
	return g.anyRule(func(_ string, rule rbacv1.PolicyRule) bool {
		return allows(rule.APIGroups, group) && slices.ContainsFunc(rule.Resources, func(resource string) bool {
			return resource == rbacv1.ResourceAll || strings.HasSuffix(resource, "/status")
		})
	})
}

// Operates reports whether the account looks like the CRD's operator: it controls the resource, or
// may write this very CRD, as a conversion webhook does to inject its CA.
func (g Grants) Operates(crd *crds.CRD) bool {
	return len(g.Control(crd, false)) > 0 || g.anyRule(func(namespace string, rule rbacv1.PolicyRule) bool {
		return namespace == "" && allows(rule.APIGroups, crds.Resource.Group) &&
			allows(rule.Resources, crds.Resource.Resource) && slices.Contains(rule.ResourceNames, crd.Name)
	})
}

func (g Grants) anyRule(test func(namespace string, rule rbacv1.PolicyRule) bool) bool {
	for _, granted := range g {
		for _, rule := range granted.rules {
			if test(granted.namespace, rule) {
				return true
			}
		}
	}
	return false
}

// mayOperate is Operates for one subject of an account, whose right to a status may come from another.
func (g Grants) mayOperate(crd *crds.CRD) bool {
	return g.Operates(crd) || g.anyRule(func(_ string, rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.APIGroups, crd.Group) && allows(rule.Resources, crd.Plural)
	})
}

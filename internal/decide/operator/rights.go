// Package operator answers who controls an object. The guard, adoption, finalizer removal, doctor and
// rescue all ask Candidate.Control.
package operator

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Rights says who may write what.
type Rights struct {
	// byAccount has the grants by a ServiceAccount's namespace and name. The name is empty for the group of a
	// namespace's accounts, and the namespace too for the groups that have every account.
	byAccount map[types.NamespacedName]grants
	// byUser has those of the users that are no ServiceAccount.
	byUser map[string]grants
}

// userRoles are the ClusterRoles into which operators aggregate rights for their users. Every CI runner
// has them, so they make no operator.
var userRoles = []types.NamespacedName{{Name: "admin"}, {Name: "edit"}}

// WriteRules returns those rules of a role under which it may update or patch. Only these need to be cached.
func WriteRules(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var writing []rbacv1.PolicyRule
	for _, rule := range rules {
		if allows(rule.Verbs, "update") || allows(rule.Verbs, "patch") {
			writing = append(writing, rule)
		}
	}
	return writing
}

// NewRights joins bindings to their roles, whose rules must have come from WriteRules.
func NewRights(rbac model.RBAC) Rights {
	rulesOf := make(map[types.NamespacedName][]rbacv1.PolicyRule, len(rbac.Roles))
	for _, role := range rbac.Roles {
		if len(role.Rules) > 0 && !slices.Contains(userRoles, role.NamespacedName) {
			rulesOf[role.NamespacedName] = role.Rules
		}
	}
	rights := Rights{byAccount: make(map[types.NamespacedName]grants, len(rulesOf)), byUser: map[string]grants{}}
	for _, binding := range rbac.Bindings {
		role := binding.Role()
		if rulesOf[role] == nil {
			continue
		}
		for _, bound := range binding.Subjects {
			granted := grant{namespace: binding.Namespace, rules: rulesOf[role]}
			if account, isAccount := accountOf(bound, binding.Namespace); isAccount {
				rights.byAccount[account] = append(rights.byAccount[account], granted)
			} else if bound.Kind == rbacv1.UserKind {
				rights.byUser[bound.Name] = append(rights.byUser[bound.Name], granted)
			}
		}
	}
	return rights
}

// accountOf says which ServiceAccounts a binding's subject stands for, if any. An empty namespace or name means all.
func accountOf(bound rbacv1.Subject, bindingNamespace string) (account types.NamespacedName, isAccount bool) {
	switch {
	case bound.Kind == rbacv1.ServiceAccountKind:
		account = types.NamespacedName{Namespace: cmp.Or(bound.Namespace, bindingNamespace), Name: bound.Name}
		return account, account.Namespace != "" && account.Name != ""
	case bound.Kind != rbacv1.GroupKind:
		namespace, name, err := serviceaccount.SplitUsername(bound.Name)
		return types.NamespacedName{Namespace: namespace, Name: name}, err == nil
	case bound.Name == serviceaccount.AllServiceAccountsGroup || bound.Name == user.AllAuthenticated:
		return types.NamespacedName{}, true
	}
	namespace, isAccount := strings.CutPrefix(bound.Name, serviceaccount.ServiceAccountGroupPrefix)
	return types.NamespacedName{Namespace: namespace}, isAccount && namespace != ""
}

// of returns what a workload may write, by its ServiceAccount or through that account's groups.
func (r Rights) of(workload *model.Workload) grants {
	own := r.byAccount[types.NamespacedName{Namespace: workload.Namespace, Name: workload.ServiceAccount}]
	inNamespace, everywhere := r.byAccount[types.NamespacedName{Namespace: workload.Namespace}], r.byAccount[types.NamespacedName{}]
	if len(inNamespace) == 0 && len(everywhere) == 0 {
		return own
	}
	return slices.Concat(own, inNamespace, everywhere)
}

// Namespaces returns those in which a workload could control a CRD's objects, which spares a list of
// every pod. The one namespace "" stands for all.
func (r Rights) Namespaces(crd *model.CRD, cfg *config.Config) []string {
	if cfg.DeclaresController(crd.Name) {
		return []string{metav1.NamespaceAll}
	}
	namespaces := sets.New[string]()
	for account, granted := range r.byAccount {
		if len(granted.writable(crd, anyRule)) > 0 || granted.writesCRD(crd) {
			namespaces.Insert(account.Namespace)
		}
	}
	if namespaces.Has(metav1.NamespaceAll) {
		return []string{metav1.NamespaceAll}
	}
	return sets.List(namespaces)
}

// OutsideController names a user, or an account in kube-system, whose rights are those of a CRD's controller. A
// platform runs its own controllers under such names, outside the cluster.
func (r Rights) OutsideController(crd *model.CRD) (name string, found bool) {
	var outside []string
	note := func(name string, granted grants) {
		if len(granted.writable(crd, namingGroup)) > 0 && granted.writesStatus(crd.Group) {
			outside = append(outside, name)
		}
	}
	for name, granted := range r.byUser {
		note(name, granted)
	}
	for account, granted := range r.byAccount {
		if account.Namespace == metav1.NamespaceSystem && account.Name != "" {
			note(serviceaccount.MakeUsername(account.Namespace, account.Name), granted)
		}
	}
	if len(outside) == 0 {
		return "", false
	}
	return slices.Min(outside), true
}

// Deployers returns where the ServiceAccounts of a namespace may write Deployments.
func (r Rights) Deployers(namespace string) Scope {
	deployments := &model.CRD{Group: "apps", Plural: "deployments", Namespaced: true}
	var scope Scope
	for account, granted := range r.byAccount {
		if account.Namespace == namespace {
			scope = append(scope, granted.writable(deployments, anyRule)...)
		}
	}
	return scope
}

// Grantors returns the bindings that name a workload's ServiceAccount, their roles, and the roles that
// those aggregate.
func Grantors(workload model.Workload, rbac model.RBAC) []model.Node {
	isOwn := func(bound rbacv1.Subject, bindingNamespace string) bool {
		account, isAccount := accountOf(bound, bindingNamespace)
		return isAccount && account == types.NamespacedName{Namespace: workload.Namespace, Name: workload.ServiceAccount}
	}
	var nodes []model.Node
	bound := sets.New[types.NamespacedName]()
	for _, binding := range rbac.Bindings {
		if slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return isOwn(s, binding.Namespace) }) {
			nodes = append(nodes, binding.Node())
			bound.Insert(binding.Role())
		}
	}
	var aggregating []metav1.LabelSelector
	for _, role := range rbac.Roles {
		if bound.Has(role.NamespacedName) && role.Aggregation != nil && !slices.Contains(userRoles, role.NamespacedName) {
			aggregating = append(aggregating, role.Aggregation.ClusterRoleSelectors...)
		}
	}
	for _, role := range rbac.Roles {
		if bound.Has(role.NamespacedName) || role.Namespace == "" && anyMatches(aggregating, role.Labels) {
			nodes = append(nodes, role.Node())
		}
	}
	return nodes
}

func anyMatches(selectors []metav1.LabelSelector, set labels.Set) bool {
	return slices.ContainsFunc(selectors, func(selector metav1.LabelSelector) bool {
		parsed, err := metav1.LabelSelectorAsSelector(&selector)
		return err == nil && parsed.Matches(set)
	})
}

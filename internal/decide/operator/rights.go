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
	grants map[subject]grants
}

// subject is a user or a group. A ServiceAccount is the user that it authenticates as.
type subject struct {
	isGroup bool
	name    string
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
	rulesOf := map[types.NamespacedName][]rbacv1.PolicyRule{}
	for _, role := range rbac.Roles {
		if len(role.Rules) > 0 && !slices.Contains(userRoles, role.NamespacedName) {
			rulesOf[role.NamespacedName] = role.Rules
		}
	}
	rights := Rights{grants: map[subject]grants{}}
	for _, binding := range rbac.Bindings {
		role := binding.Role()
		if rulesOf[role] == nil {
			continue
		}
		for _, bound := range binding.Subjects {
			s := newSubject(bound, binding.Namespace)
			rights.grants[s] = append(rights.grants[s], grant{namespace: binding.Namespace, rules: rulesOf[role]})
		}
	}
	return rights
}

func newSubject(bound rbacv1.Subject, bindingNamespace string) subject {
	if bound.Kind == rbacv1.ServiceAccountKind {
		return subject{name: serviceaccount.MakeUsername(cmp.Or(bound.Namespace, bindingNamespace), bound.Name)}
	}
	return subject{isGroup: bound.Kind == rbacv1.GroupKind, name: bound.Name}
}

// of returns what a workload may write, by its ServiceAccount or through that account's groups.
func (r Rights) of(workload model.Workload) grants {
	all := slices.Clone(r.grants[subject{name: serviceaccount.MakeUsername(workload.Namespace, workload.ServiceAccount)}])
	for _, group := range append(serviceaccount.MakeGroupNames(workload.Namespace), user.AllAuthenticated) {
		all = append(all, r.grants[subject{isGroup: true, name: group}]...)
	}
	return all
}

// Namespaces returns those in which a workload could control a CRD's objects, which spares a list of
// every pod. The one namespace "" stands for all.
func (r Rights) Namespaces(crd *model.CRD, cfg *config.Config) []string {
	if cfg.DeclaresController(crd.Name) {
		return []string{metav1.NamespaceAll}
	}
	namespaces := sets.New[string]()
	for s, granted := range r.grants {
		namespace, isAccount := s.namespace()
		if isAccount && (len(granted.writable(crd, anyRule)) > 0 || granted.writesCRD(crd)) {
			namespaces.Insert(namespace)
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
	for s, granted := range r.grants {
		namespace, isAccount := s.namespace()
		if !s.isGroup && (!isAccount || namespace == metav1.NamespaceSystem) && len(granted.writable(crd, namingGroup)) > 0 && granted.writesStatus(crd.Group) {
			outside = append(outside, s.name)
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
	for s, granted := range r.grants {
		if in, isAccount := s.namespace(); isAccount && in == namespace {
			scope = append(scope, granted.writable(deployments, anyRule)...)
		}
	}
	return scope
}

// Grantors returns the bindings that name a workload's ServiceAccount, their roles, and the roles that
// those aggregate.
func Grantors(workload model.Workload, rbac model.RBAC) []model.Node {
	account := subject{name: serviceaccount.MakeUsername(workload.Namespace, workload.ServiceAccount)}
	var nodes []model.Node
	bound := sets.New[types.NamespacedName]()
	for _, binding := range rbac.Bindings {
		if slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return newSubject(s, binding.Namespace) == account }) {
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

// namespace says where the workloads that act as the subject are, if any do. "" means anywhere.
func (s subject) namespace() (namespace string, isAccount bool) {
	if !s.isGroup {
		namespace, _, err := serviceaccount.SplitUsername(s.name)
		return namespace, err == nil
	}
	if s.name == serviceaccount.AllServiceAccountsGroup || s.name == user.AllAuthenticated {
		return metav1.NamespaceAll, true
	}
	return strings.CutPrefix(s.name, serviceaccount.ServiceAccountGroupPrefix)
}

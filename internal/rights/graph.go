// Package rights infers from RBAC which workloads control which custom resources.
package rights

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// Role is a Role or, without a namespace, a ClusterRole. Only its rules that write are kept. The
// controller manager has already filled in the rules of an aggregated one.
type Role struct {
	ref   roleRef
	rules []rbacv1.PolicyRule
}

type roleRef struct{ namespace, name string }

// Binding is a RoleBinding or, without a namespace, a ClusterRoleBinding.
type Binding struct {
	namespace string
	role      roleRef
	subjects  []subject
}

// subject is a user or a group. A ServiceAccount is the user that it authenticates as.
type subject struct {
	group bool
	name  string
}

func newRole(meta metav1.ObjectMeta, rules []rbacv1.PolicyRule) Role {
	role := Role{ref: roleRef{meta.Namespace, meta.Name}}
	for _, rule := range rules {
		writes := allows(rule.Verbs, "update") || allows(rule.Verbs, "patch")
		// No CRD is in the core group, which most rules are about.
		if writes && slices.ContainsFunc(rule.APIGroups, func(group string) bool { return group != "" }) {
			rule.Verbs = nil
			role.rules = append(role.rules, rule)
		}
	}
	return role
}

func newBinding(namespace string, ref rbacv1.RoleRef, subjects []rbacv1.Subject) Binding {
	binding := Binding{namespace: namespace, role: roleRef{name: ref.Name}}
	if ref.Kind == "Role" {
		binding.role.namespace = namespace
	}
	for _, s := range subjects {
		name := s.Name
		if s.Kind == rbacv1.ServiceAccountKind {
			account := Account{Namespace: s.Namespace, Name: s.Name}
			if account.Namespace == "" {
				account.Namespace = namespace
			}
			name = account.user()
		}
		binding.subjects = append(binding.subjects, subject{group: s.Kind == rbacv1.GroupKind, name: name})
	}
	return binding
}

// RoleSources are the ClusterRoles and the Roles.
func RoleSources(clients *kube.Clients) []kube.Source[Role] {
	return []kube.Source[Role]{
		kube.NewSource(clients.RbacV1().ClusterRoles(), func(r *rbacv1.ClusterRole) Role { return newRole(r.ObjectMeta, r.Rules) }),
		kube.NewSource(clients.RbacV1().Roles(""), func(r *rbacv1.Role) Role { return newRole(r.ObjectMeta, r.Rules) }),
	}
}

// BindingSources are the ClusterRoleBindings and the RoleBindings.
func BindingSources(clients *kube.Clients) []kube.Source[Binding] {
	return []kube.Source[Binding]{
		kube.NewSource(clients.RbacV1().ClusterRoleBindings(), func(b *rbacv1.ClusterRoleBinding) Binding {
			return newBinding("", b.RoleRef, b.Subjects)
		}),
		kube.NewSource(clients.RbacV1().RoleBindings(""), func(b *rbacv1.RoleBinding) Binding {
			return newBinding(b.Namespace, b.RoleRef, b.Subjects)
		}),
	}
}

// Graph is who may write what.
type Graph struct{ grants map[subject]Grants }

// Operators aggregate rights into these ClusterRoles for their users, such as every CI runner.
var userRoles = []roleRef{{name: "admin"}, {name: "edit"}}

// NewGraph joins bindings to their roles.
func NewGraph(roles []Role, bindings []Binding) Graph {
	rules := map[roleRef][]rbacv1.PolicyRule{}
	for _, role := range roles {
		if len(role.rules) > 0 && !slices.Contains(userRoles, role.ref) {
			rules[role.ref] = role.rules
		}
	}
	graph := Graph{grants: map[subject]Grants{}}
	for _, binding := range bindings {
		if bound := rules[binding.role]; bound != nil {
			for _, s := range binding.subjects {
				graph.grants[s] = append(graph.grants[s], grant{namespace: binding.namespace, rules: bound})
			}
		}
	}
	return graph
}

// ReadGraph reads RBAC live.
func ReadGraph(ctx context.Context, clients *kube.Clients) (Graph, error) {
	var roles []Role
	var bindings []Binding
	var group errgroup.Group
	group.Go(func() (err error) { roles, err = kube.ListAll(ctx, RoleSources(clients)); return err })
	group.Go(func() (err error) { bindings, err = kube.ListAll(ctx, BindingSources(clients)); return err })
	if err := group.Wait(); err != nil {
		return Graph{}, fmt.Errorf("listing roles and bindings: %w", err)
	}
	return NewGraph(roles, bindings), nil
}

// Of returns what an account may write, by itself or through its groups.
func (g Graph) Of(account Account) Grants {
	return slices.Concat(
		g.grants[subject{name: account.user()}],
		g.grants[subject{group: true, name: accountGroup + ":" + account.Namespace}],
		g.grants[subject{group: true, name: accountGroup}],
		g.grants[subject{group: true, name: authenticatedGroup}],
	)
}

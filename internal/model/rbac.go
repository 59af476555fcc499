package model

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// RBAC is some roles and bindings.
type RBAC struct {
	Roles    []Role
	Bindings []Binding
}

// Role is a Role or, without a namespace, a ClusterRole. The controller manager has already filled in
// the rules of an aggregated one.
type Role struct {
	types.NamespacedName
	Marks Marks
	Rules []rbacv1.PolicyRule
	// Labels are kept only for a ClusterRole, since others can aggregate it by them.
	Labels      map[string]string
	Aggregation *rbacv1.AggregationRule
}

// Binding is a RoleBinding or, without a namespace, a ClusterRoleBinding.
type Binding struct {
	types.NamespacedName
	Marks    Marks
	RoleRef  rbacv1.RoleRef
	Subjects []rbacv1.Subject
}

// Node is the role as a node.
func (r Role) Node() Node { return rbacNode("Role", r.NamespacedName, r.Marks) }

// Node is the binding as a node.
func (b Binding) Node() Node { return rbacNode("RoleBinding", b.NamespacedName, b.Marks) }

// Role names the role that the binding grants.
func (b Binding) Role() types.NamespacedName {
	if b.RoleRef.Kind == "Role" {
		return types.NamespacedName{Namespace: b.Namespace, Name: b.RoleRef.Name}
	}
	return types.NamespacedName{Name: b.RoleRef.Name}
}

func rbacNode(kind string, name types.NamespacedName, marks Marks) Node {
	if name.Namespace == "" {
		kind = "Cluster" + kind
	}
	ref := ObjectRef{GroupKind: schema.GroupKind{Group: rbacv1.GroupName, Kind: kind}, Namespace: name.Namespace, Name: name.Name}
	return Node{ObjectRef: ref, Ties: Ties{Marks: marks}}
}

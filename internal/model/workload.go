package model

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Workload is a Deployment, a StatefulSet, a DaemonSet or a Pod.
type Workload struct {
	Kind           string
	Namespace      string
	Name           string
	ServiceAccount string
	Owner          Owner
	// Running means that it wants a pod. One that crashes or cannot be scheduled is an outage, not gone.
	Running bool
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Ref is the workload as a manifest names it.
func (w Workload) Ref() ObjectRef {
	return ObjectRef{GroupKind: schema.GroupKind{Group: "apps", Kind: w.Kind}, Namespace: w.Namespace, Name: w.Name}
}

// Role is a Role or, without a namespace, a ClusterRole. The controller manager has already filled in
// the rules of an aggregated one.
type Role struct {
	types.NamespacedName
	Rules []rbacv1.PolicyRule
}

// Binding is a RoleBinding or, without a namespace, a ClusterRoleBinding.
type Binding struct {
	Namespace string
	RoleRef   rbacv1.RoleRef
	Subjects  []rbacv1.Subject
}

package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

func newRole(metadata metav1.ObjectMeta, rules []rbacv1.PolicyRule) model.Role {
	return model.Role{NamespacedName: types.NamespacedName{Namespace: metadata.Namespace, Name: metadata.Name}, Rules: operator.WriteRules(rules)}
}

func roleSources(clients *kube.Clients) []kube.Source[model.Role] {
	rbac := clients.RbacV1()
	return []kube.Source[model.Role]{
		kube.NewSource(rbac.ClusterRoles(), func(role *rbacv1.ClusterRole) model.Role { return newRole(role.ObjectMeta, role.Rules) }),
		kube.NewSource(rbac.Roles(metav1.NamespaceAll), func(role *rbacv1.Role) model.Role { return newRole(role.ObjectMeta, role.Rules) }),
	}
}

func bindingSources(clients *kube.Clients) []kube.Source[model.Binding] {
	rbac := clients.RbacV1()
	return []kube.Source[model.Binding]{
		kube.NewSource(rbac.ClusterRoleBindings(), func(binding *rbacv1.ClusterRoleBinding) model.Binding {
			return model.Binding{RoleRef: binding.RoleRef, Subjects: binding.Subjects}
		}),
		kube.NewSource(rbac.RoleBindings(metav1.NamespaceAll), func(binding *rbacv1.RoleBinding) model.Binding {
			return model.Binding{Namespace: binding.Namespace, RoleRef: binding.RoleRef, Subjects: binding.Subjects}
		}),
	}
}

// Rights reads who may write what.
func (r Reader) Rights(ctx context.Context) (operator.Rights, error) {
	var roles []model.Role
	var rolesErr error
	var listing sync.WaitGroup
	listing.Go(func() { roles, rolesErr = kube.ListAll(ctx, roleSources(r.Clients)) })
	bindings, bindingsErr := kube.ListAll(ctx, bindingSources(r.Clients))
	listing.Wait()
	if err := cmp.Or(rolesErr, bindingsErr); err != nil {
		return operator.Rights{}, fmt.Errorf("listing roles and bindings: %w", err)
	}
	return operator.NewRights(roles, bindings), nil
}

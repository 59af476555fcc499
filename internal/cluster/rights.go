package cluster

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

func nameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func rbacMarks(kind string, object metav1.Object) model.Marks {
	return owner.MarksOf(schema.GroupKind{Group: rbacv1.GroupName, Kind: kind}, object)
}

func roleSources(clients *kube.Clients) []kube.Source[model.Role] {
	rbac := clients.RbacV1()
	return []kube.Source[model.Role]{
		kube.NewSource(rbac.ClusterRoles(), func(role *rbacv1.ClusterRole) model.Role {
			return model.Role{
				NamespacedName: nameOf(role), Marks: rbacMarks("ClusterRole", role), Rules: operator.WriteRules(role.Rules),
				Labels: role.Labels, Aggregation: role.AggregationRule,
			}
		}),
		kube.NewSource(rbac.Roles(metav1.NamespaceAll), func(role *rbacv1.Role) model.Role {
			return model.Role{NamespacedName: nameOf(role), Marks: rbacMarks("Role", role), Rules: operator.WriteRules(role.Rules)}
		}),
	}
}

func bindingSources(clients *kube.Clients) []kube.Source[model.Binding] {
	rbac := clients.RbacV1()
	return []kube.Source[model.Binding]{
		kube.NewSource(rbac.ClusterRoleBindings(), func(b *rbacv1.ClusterRoleBinding) model.Binding {
			return model.Binding{NamespacedName: nameOf(b), Marks: rbacMarks("ClusterRoleBinding", b), RoleRef: b.RoleRef, Subjects: b.Subjects}
		}),
		kube.NewSource(rbac.RoleBindings(metav1.NamespaceAll), func(b *rbacv1.RoleBinding) model.Binding {
			return model.Binding{NamespacedName: nameOf(b), Marks: rbacMarks("RoleBinding", b), RoleRef: b.RoleRef, Subjects: b.Subjects}
		}),
	}
}

// RBAC reads the roles and bindings.
func (r Reader) RBAC(ctx context.Context) (model.RBAC, error) {
	var rbac model.RBAC
	var listing errgroup.Group
	listing.Go(func() (err error) {
		rbac.Roles, err = kube.ListAll(ctx, roleSources(r.Clients))
		return err
	})
	listing.Go(func() (err error) {
		rbac.Bindings, err = kube.ListAll(ctx, bindingSources(r.Clients))
		return err
	})
	if err := listing.Wait(); err != nil {
		return model.RBAC{}, fmt.Errorf("listing roles and bindings: %w", err)
	}
	return rbac, nil
}

// Rights reads who may write what.
func (r Reader) Rights(ctx context.Context) (operator.Rights, error) {
	rbac, err := r.RBAC(ctx)
	return operator.NewRights(rbac), err
}

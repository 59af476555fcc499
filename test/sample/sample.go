// Package sample builds the values that table tests start from: one operator, and its widgets.
package sample

import (
	"cmp"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Group is the API group of the widgets.
const Group = "example.com"

// The releases: the operator's, and an unrelated one.
var (
	Release = model.Release("system", "operator")
	Other   = model.Release("shop", "app")
)

// Service is the operator's conversion Service.
var Service = types.NamespacedName{Namespace: "system", Name: "webhook"}

// CRD returns the CRD of widgets, in one version and without an Owner, after the given changes.
func CRD(changes ...func(*model.CRD)) *model.CRD {
	crd := &model.CRD{
		Name: "widgets." + Group, Group: Group, Plural: "widgets", Kind: "Widget", Namespaced: true, Established: true,
		Storage: "v1", Stored: []string{"v1"}, Served: []string{"v1"}, Versions: []string{"v1"},
	}
	for _, change := range changes {
		change(crd)
	}
	crd.UID = cmp.Or(crd.UID, types.UID(crd.Name))
	return crd
}

// Converting adds a second version, which Service converts.
func Converting(crd *model.CRD) {
	crd.Served = []string{"v1", "v2"}
	crd.Versions = []string{"v1", "v2"}
	crd.Webhook = &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: Service.Namespace, Name: Service.Name}}
}

// Adopted has lifeguard convert.
func Adopted(crd *model.CRD) { crd.Adoption = &model.Adoption{ID: "id", Mode: model.FullyAdopted} }

// Terminating marks the CRD as being deleted.
func Terminating(crd *model.CRD) { crd.Terminating = true }

// OfRelease makes Release the CRD's Owner.
func OfRelease(crd *model.CRD) { crd.Marks = Marks(Release) }

// Operator is the running Deployment of Release.
func Operator() model.Workload {
	return model.Workload{Kind: "Deployment", Namespace: "system", Name: "operator", ServiceAccount: "operator", Ties: model.Ties{UID: "operator", Marks: Marks(Release)}, Running: true}
}

// Marks name some Owners, and state no policy.
func Marks(owners ...model.Owner) model.Marks {
	var marks model.Marks
	for _, owner := range owners {
		marks = append(marks, model.Mark{Owner: owner})
	}
	return marks
}

// Writes is a rule that may update some resources of an API group.
func Writes(group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{"update"}, APIGroups: []string{group}, Resources: resources}
}

// Controls is the rule of a typical operator.
func Controls() rbacv1.PolicyRule { return Writes(Group, "widgets", "widgets/status") }

// Rights grants rules to the Operator in one namespace, or in all for "".
func Rights(namespace string, rules ...rbacv1.PolicyRule) operator.Rights {
	return operator.NewRights(RBAC(namespace, rules...))
}

// RBAC is the role and the binding behind Rights.
func RBAC(namespace string, rules ...rbacv1.PolicyRule) model.RBAC {
	role := model.Role{NamespacedName: types.NamespacedName{Name: "role"}, Rules: operator.WriteRules(rules)}
	binding := model.Binding{
		NamespacedName: types.NamespacedName{Namespace: namespace, Name: "binding"},
		RoleRef:        rbacv1.RoleRef{Kind: "ClusterRole", Name: "role"},
		Subjects:       []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "system", Name: "operator"}},
	}
	return model.RBAC{Roles: []model.Role{role}, Bindings: []model.Binding{binding}}
}

// Config is the default configuration, with corrections for Release.
func Config(corrections config.Release) *config.Config {
	corrections.Namespace = Release.Namespace
	corrections.Name = Release.Name
	cfg := config.Default()
	cfg.Releases = []config.Release{corrections}
	return cfg
}

// Widget returns an object in the namespace "shop", after the given changes.
func Widget(name string, changes ...func(*model.Object)) model.Object {
	object := model.Object{Namespace: "shop", Name: name, Ties: model.Ties{UID: types.UID(name)}}
	for _, change := range changes {
		change(&object)
	}
	return object
}

// Finalized gives an object the operator's finalizer.
func Finalized(object *model.Object) { object.Finalizers = []string{Group + "/clean-up"} }

// MarkedBy gives an object an Owner.
func MarkedBy(owner model.Owner) func(*model.Object) {
	return func(object *model.Object) { object.Marks = Marks(owner) }
}

// ChildOf gives an object an owner reference to "parent".
func ChildOf(apiVersion, kind string) func(*model.Object) {
	return func(object *model.Object) {
		object.OwnerReferences = append(object.OwnerReferences, metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: "parent"})
	}
}

// Change returns a change of Release, after the given additions.
func Change(additions ...func(*model.Change)) model.Change {
	change := model.NewChange(Release)
	for _, add := range additions {
		add(&change)
	}
	return change
}

// CRDGoes deletes the CRD.
func CRDGoes(change *model.Change) { change.Add(CRD().Node()) }

// ServiceGoes deletes the conversion Service.
func ServiceGoes(change *model.Change) { change.Add(model.Service{NamespacedName: Service}.Node()) }

// OperatorGoes deletes the Operator.
func OperatorGoes(change *model.Change) { change.Add(Operator().Node()) }

// NamespaceGoes deletes the Namespace of the widgets.
func NamespaceGoes(change *model.Change) { change.Namespaces.Insert("shop") }

// DeletesByName lists a widget in the manifest.
func DeletesByName(name string) func(*model.Change) {
	return func(change *model.Change) {
		change.ByName = model.Listed(model.ObjectRef{GroupKind: CRD().GroupKind(), Namespace: "shop", Name: name})
	}
}

package impact_test

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

var (
	providerKind = schema.GroupKind{Group: "packages.example", Kind: "Provider"}
	packageKind  = schema.GroupKind{Group: "packages.example", Kind: "Package"}
)

// world is a small cluster: the widgets' CRD, their operator, and whatever a test puts above them.
type world struct {
	crd       *model.CRD
	operator  model.Workload
	others    []model.Workload
	services  []model.Service
	rbac      model.RBAC
	config    *config.Config
	nodes     []model.Node
	contents  map[model.ObjectRef]model.Installer
	unlisted  schema.GroupKind
	requested []string
}

// newWorld has an operator with rights everywhere, and no marks. Argo CD runs in "argocd".
func newWorld(changes ...func(*world)) *world {
	w := &world{crd: sample.CRD(), operator: sample.Operator(), config: config.Default(), contents: map[model.ObjectRef]model.Installer{}}
	w.crd.UID = "crd"
	w.operator.Marks = nil
	w.operator.PodLabels = map[string]string{"app": "operator"}
	w.rbac = sample.RBAC("", sample.Controls())
	w.grant("argocd", "controller", sample.Writes("apps", "deployments"))
	for _, change := range changes {
		change(w)
	}
	return w
}

// confined limits the operator's rights to its own namespace, as a tenant's are.
func confined(w *world) { w.rbac.Bindings[0].Namespace = w.operator.Namespace }

func converting(w *world) {
	sample.Converting(w.crd)
	w.services = append(w.services, model.Service{NamespacedName: sample.Service, Ties: model.Ties{UID: "service"}, Selector: w.operator.PodLabels})
}

func (w *world) grant(namespace, account string, rules ...rbacv1.PolicyRule) {
	granted := sample.RBAC("", rules...)
	granted.Roles[0].Name = account
	granted.Bindings[0].Name = account
	granted.Bindings[0].RoleRef.Name = account
	granted.Bindings[0].Subjects[0] = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}
	w.rbac.Roles = append(w.rbac.Roles, granted.Roles...)
	w.rbac.Bindings = append(w.rbac.Bindings, granted.Bindings...)
}

func newNode(kind schema.GroupKind, namespace, name string, owners ...model.Node) model.Node {
	ref := model.ObjectRef{GroupKind: kind, Namespace: namespace, Name: name}
	return model.Node{ObjectRef: ref, Ties: model.Ties{UID: types.UID(ref.Title()), OwnerReferences: referencesTo(owners...)}}
}

func referencesTo(owners ...model.Node) []metav1.OwnerReference {
	var references []metav1.OwnerReference
	for _, owner := range owners {
		apiVersion := schema.GroupVersion{Group: owner.Group, Version: "v1"}.String()
		references = append(references, metav1.OwnerReference{APIVersion: apiVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID})
	}
	return references
}

// ownedBy gives the operator owners, and puts them into the cluster.
func ownedBy(owners ...model.Node) func(*world) {
	return func(w *world) {
		w.operator.OwnerReferences = referencesTo(owners...)
		w.nodes = append(w.nodes, owners...)
	}
}

func with(nodes ...model.Node) func(*world) {
	return func(w *world) { w.nodes = append(w.nodes, nodes...) }
}

func marked(owners ...model.Owner) func(*world) {
	return func(w *world) { w.operator.Marks = sample.Marks(owners...) }
}

// newInstaller is one that cascades, and lists some objects.
func newInstaller(node model.Node, listed ...model.ObjectRef) model.Installer {
	installer := model.Installer{Node: node, Cascades: true, Inventory: map[model.ObjectRef]model.Installed{}}
	installer.Owners = []model.Owner{model.NewOwner(model.OwnerKind(node.Kind), node.Namespace, node.Name)}
	for _, ref := range listed {
		installer.Inventory[ref] = model.Installed{}
	}
	return installer
}

func installed(installer model.Installer, changes ...func(*model.Installer)) func(*world) {
	return func(w *world) {
		installer := installer
		installer.Inventory = maps.Clone(installer.Inventory)
		for _, change := range changes {
			change(&installer)
		}
		w.nodes = append(w.nodes, installer.Node)
		w.contents[installer.ObjectRef] = installer
	}
}

// lineage answers Trace as the pipeline does. The CRDs of the owners are outside apiGroups unless a test says otherwise.
func (w *world) lineage() *impact.Lineage {
	cluster := impact.Cluster{
		CRDs: []*model.CRD{w.crd}, Services: w.services, Workloads: append([]model.Workload{w.operator}, w.others...),
		RBAC: w.rbac, Rights: operator.NewRights(w.rbac), Config: w.config,
	}
	for _, kind := range []schema.GroupKind{providerKind, packageKind, model.ApplicationKind, model.ApplicationSetKind, model.KustomizationKind, model.HelmReleaseKind} {
		cluster.CRDs = append(cluster.CRDs, sample.CRD(func(crd *model.CRD) {
			crd.Group, crd.Kind, crd.Plural, crd.Namespaced = kind.Group, kind.Kind, strings.ToLower(kind.Kind)+"s", kind != providerKind
			crd.Name = crd.Plural + "." + crd.Group
		}))
	}
	for _, name := range []string{"system", "argocd", "flux"} {
		cluster.Namespaces = append(cluster.Namespaces, newNode(model.NamespaceKind, "", name))
	}
	lineage := impact.NewLineage(cluster)
	for missing := lineage.Trace(); len(missing) > 0; missing = lineage.Trace() {
		for _, crd := range missing {
			w.requested = append(w.requested, crd.Kind)
			if crd.GroupKind() == w.unlisted {
				lineage.Add(w.unlisted, nil, model.Fact{Reason: "timed out"})
				continue
			}
			nodes := slices.DeleteFunc(slices.Clone(w.nodes), func(node model.Node) bool { return node.GroupKind != crd.GroupKind() })
			lineage.Add(crd.GroupKind(), nodes, model.Fact{State: model.Present})
		}
	}
	return lineage
}

func (w *world) spread(cascade *impact.Cascade) {
	for unread := cascade.Spread(); len(unread) > 0; unread = cascade.Spread() {
		for _, node := range unread {
			installer := w.contents[node.ObjectRef]
			installer.Node = node
			cascade.Read(installer)
		}
	}
}

// harmTo says what a change does to a finalized widget in the operator's namespace.
func harmTo(lineage *impact.Lineage, change *model.Change, changes ...func(*model.Object)) string {
	lineage.LoseServices(change)
	widget := sample.Widget("w", append(changes, sample.Finalized)...)
	widget.Namespace = "system"
	for _, affected := range impact.Affected(change, lineage.Cluster) {
		if affected.CRD.Kind == "Widget" {
			return describe(affected.Evaluate(widget))
		}
	}
	return ""
}

func titles(nodes []model.Node) string {
	var all []string
	for _, node := range nodes {
		all = append(all, node.Title())
	}
	return strings.Join(all, ", ")
}

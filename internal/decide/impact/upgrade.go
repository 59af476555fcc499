package impact

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Upgrade starts the change that an upgrade or a rollback makes. The old manifest is in a Secret that the
// server does not read, so what goes is what names the release and is not in the new one.
func (l *Lineage) Upgrade(manifest model.Manifest, change *model.Change) *Cascade {
	release := model.Installer{Target: manifest.Release.Namespace}
	dropped := model.Drop{Owners: []model.Owner{manifest.Release}, Pruning: true, Except: manifest.Objects}
	change.Shipped.Insert(manifest.Shipped.UnsortedList()...)
	change.Heirs = manifest.Workloads
	change.RBAC = new(l.rbacAfter(manifest, dropped))
	for _, workload := range l.Workloads {
		if ref := workload.Ref(); l.Has(ref) && manifest.Objects.Has(ref) && workload.Marks.Release().Is(manifest.Release) {
			change.Regranted = append(change.Regranted, workload)
		}
	}
	cascade := l.Cascade(change)
	cascade.Drop(release, dropped)
	return cascade
}

// rbacAfter is the cluster's roles and bindings once a manifest has been applied.
func (l *Lineage) rbacAfter(manifest model.Manifest, dropped model.Drop) model.RBAC {
	stays := func(node model.Node) bool {
		return !dropped.Deletes(node.ObjectRef, node.Marks) && !manifest.Objects.Has(node.ObjectRef)
	}
	after := model.RBAC{Bindings: slices.Clone(manifest.RBAC.Bindings)}
	for _, binding := range l.RBAC.Bindings {
		if stays(binding.Node()) {
			after.Bindings = append(after.Bindings, binding)
		}
	}
	for _, role := range l.RBAC.Roles {
		if stays(role.Node()) {
			after.Roles = append(after.Roles, role)
		}
	}
	for _, role := range manifest.RBAC.Roles {
		if role.Aggregation != nil {
			// Its rules are known only once the controller manager has filled them in.
			everything := []string{rbacv1.ResourceAll}
			role.Rules = []rbacv1.PolicyRule{{Verbs: everything, APIGroups: everything, Resources: everything}}
		}
		role.Rules = operator.WriteRules(role.Rules)
		after.Roles = append(after.Roles, role)
	}
	return after
}

// Reconvert notes the CRDs that lose their conversion Service to an upgrade, and do not miss it.
// converter says which Service the manifest gives a CRD.
func (l *Lineage) Reconvert(manifest model.Manifest, change *model.Change, converter func(crd string) types.NamespacedName) {
	for _, crd := range l.CRDs {
		service, _ := crd.Service()
		switch {
		case !change.Services.Has(service):
		case manifest.Objects.Has(crd.Node().ObjectRef):
			if converter(crd.Name) != service {
				change.Reconverted.Insert(crd.Name)
			}
		case l.renamesConverter(manifest, change, crd):
			change.Reconverted.Insert(crd.Name)
		}
	}
}

// renamesConverter reports whether the manifest has a new Service on the port of a CRD's conversion, with a workload
// behind it that may write that Service's name into the CRD.
func (l *Lineage) renamesConverter(manifest model.Manifest, change *model.Change, crd *model.CRD) bool {
	const defaultPort = 443
	lost := crd.Webhook.Service
	for _, service := range manifest.Services {
		_, exists := l.known[service.Node().ObjectRef]
		if exists || service.Namespace != lost.Namespace || !slices.Contains(service.Ports, ptr.Deref(lost.Port, defaultPort)) {
			continue
		}
		for _, heir := range l.rightsAfter(change).Candidates(manifest.Workloads, l.Config) {
			if service.Selects(heir.Workload) && heir.MayRepoint(crd) {
				return true
			}
		}
	}
	return false
}

// UpgradeMightHarm reports whether an upgrade takes anything from an operator. Nearly none does.
func (l *Lineage) UpgradeMightHarm(manifest model.Manifest) bool {
	change := model.NewChange(manifest.Release)
	l.Upgrade(manifest, &change).Spread()
	return len(change.Nodes) > 0 || len(Affected(&change, l.Cluster)) > 0
}

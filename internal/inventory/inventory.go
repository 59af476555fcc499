// Package inventory is the server's cached picture of the cluster. It says what to register and when
// to look; no verdict or rescue rests on it.
package inventory

import (
	"context"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// Registration is one of lifeguard's own webhook configurations.
type Registration = admissionv1.ValidatingWebhookConfiguration

// Inventory holds summaries, and no custom resource.
type Inventory struct {
	CRDs     *kube.Cache[*crds.CRD]
	Services *kube.Cache[dependents.Service]
	Guard    *kube.Cache[*Registration]
	Fence    *kube.Cache[*Registration]

	workloads kube.Caches[rights.Workload]
	roles     kube.Caches[rights.Role]
	bindings  kube.Caches[rights.Binding]
}

// Follow starts the caches.
func Follow(ctx context.Context, clients *kube.Clients) *Inventory {
	registrations := kube.NewSource(clients.AdmissionregistrationV1().ValidatingWebhookConfigurations(), kube.Whole[*Registration])
	return &Inventory{
		CRDs:      crds.Source(clients).Follow(ctx),
		Services:  dependents.ServiceSource(clients, "").Follow(ctx),
		Guard:     registrations.Named(names.Product).Follow(ctx),
		Fence:     registrations.Named(names.Fence).Follow(ctx),
		workloads: kube.FollowAll(ctx, rights.WorkloadSources(clients, "")),
		roles:     kube.FollowAll(ctx, rights.RoleSources(clients)),
		bindings:  kube.FollowAll(ctx, rights.BindingSources(clients)),
	}
}

// Synced reports whether every cache has had its first list.
func (i *Inventory) Synced() bool {
	return i.CRDs.Synced() && i.Services.Synced() && i.Guard.Synced() && i.Fence.Synced() &&
		i.workloads.Synced() && i.roles.Synced() && i.bindings.Synced()
}

// OnChange calls listener when a CRD, a Service, a workload or a right changes.
func (i *Inventory) OnChange(listener func(string)) {
	i.CRDs.OnChange(listener)
	i.Services.OnChange(listener)
	i.workloads.OnChange(listener)
	i.roles.OnChange(listener)
	i.bindings.OnChange(listener)
}

// Graph is who may write what.
func (i *Inventory) Graph() rights.Graph { return rights.NewGraph(i.roles.All(), i.bindings.All()) }

// Workloads are the Deployments, StatefulSets and DaemonSets.
func (i *Inventory) Workloads() []rights.Workload { return i.workloads.All() }

// Guarded is the releases whose uninstall might harm a custom resource.
type Guarded struct {
	Releases []release.ID
	// Namespaces are the releases' own, and those in which their workloads run.
	Namespaces []string
}

// Guarded works the releases out from the Helm annotations on live objects. What a chart ships is
// only in its record, so a release that may write any custom resource counts.
func (i *Inventory) Guarded(cfg *config.Config, own release.ID) Guarded {
	all, graph := i.CRDs.All(), i.Graph()
	removals := dependents.ByRelease(i.Services.All(), i.Workloads())
	for _, crd := range all {
		removals.Of(crd.Release).CRDs.Insert(crd.Name)
	}
	delete(removals, release.ID{})
	delete(removals, own)

	var guarded Guarded
	namespaces := sets.New[string]()
	for _, id := range slices.SortedFunc(maps.Keys(removals), release.ID.Compare) {
		removal := removals[id]
		removal.Ships = func(*crds.CRD) bool { return true }
		if len(removal.Stakes(all, graph, cfg)) > 0 {
			guarded.Releases = append(guarded.Releases, id)
			namespaces.Insert(namespacesOf(removal)...)
		}
	}
	guarded.Namespaces = sets.List(namespaces)
	return guarded
}

func namespacesOf(removal *dependents.Removal) []string {
	namespaces := []string{removal.Release.Namespace}
	for _, workload := range removal.Workloads {
		namespaces = append(namespaces, workload.Account.Namespace)
	}
	return namespaces
}

// Touches reports whether deleting the objects of a manifest might harm a custom resource, whichever
// release the live objects name.
func (i *Inventory) Touches(id release.ID, manifest []release.Object, cfg *config.Config) bool {
	removal := dependents.NewRemoval(id)
	removal.Ships = func(*crds.CRD) bool { return true }
	for _, object := range manifest {
		switch object.GroupKind {
		case release.CRDKind:
			removal.CRDs.Insert(object.Name)
		case release.ServiceKind:
			removal.Services.Insert(object.NamespacedName())
		}
	}
	listed := sets.New(manifest...)
	for _, workload := range i.Workloads() {
		if listed.Has(workload.Object()) {
			removal.Workloads = append(removal.Workloads, workload)
		}
	}
	return len(removal.Stakes(i.CRDs.All(), i.Graph(), cfg)) > 0
}

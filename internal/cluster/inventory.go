package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Inventory is the server's caches of the cluster's shape. They hold summaries, and no custom resource.
type Inventory struct {
	CRDs     *kube.Cache[*model.CRD]
	Services *kube.Cache[model.Service]
	// Guard and Fence each have one of lifeguard's own webhook configurations.
	Guard *kube.Cache[*kube.Registration]
	Fence *kube.Cache[*kube.Registration]

	clients    *kube.Clients
	callers    kube.Caches[model.Caller]
	namespaces *kube.Cache[model.Node]
	workloads  kube.Caches[model.Workload]
	roles      kube.Caches[model.Role]
	bindings   kube.Caches[model.Binding]
	finalizers map[string]*kube.Cache[[]string]
}

// Follow starts the caches.
func Follow(ctx context.Context, clients *kube.Clients) *Inventory {
	registrations := kube.NewSource(clients.AdmissionregistrationV1().ValidatingWebhookConfigurations(), kube.Whole[*kube.Registration])
	return &Inventory{
		CRDs:       CRDSource(clients).Follow(ctx),
		Services:   serviceSource(clients, metav1.NamespaceAll).Follow(ctx),
		Guard:      registrations.Named(names.Product).Follow(ctx),
		Fence:      registrations.Named(names.Fence).Follow(ctx),
		clients:    clients,
		callers:    kube.FollowAll(ctx, callerSources(clients)),
		namespaces: namespaceSource(clients).Follow(ctx),
		workloads:  kube.FollowAll(ctx, workloadSources(clients, metav1.NamespaceAll)),
		roles:      kube.FollowAll(ctx, roleSources(clients)),
		bindings:   kube.FollowAll(ctx, bindingSources(clients)),
		finalizers: followFinalizers(ctx, clients),
	}
}

// Synced reports whether every cache has had its first list.
func (i *Inventory) Synced() bool {
	for _, cache := range i.finalizers {
		if !cache.Synced() {
			return false
		}
	}
	return i.CRDs.Synced() && i.Services.Synced() && i.Guard.Synced() && i.Fence.Synced() &&
		i.callers.Synced() && i.namespaces.Synced() && i.workloads.Synced() && i.roles.Synced() && i.bindings.Synced()
}

// OnChange calls listener when a CRD, a Service, a workload or a right changes.
func (i *Inventory) OnChange(listener func(string)) {
	i.CRDs.OnChange(listener)
	i.Services.OnChange(listener)
	i.workloads.OnChange(listener)
	i.roles.OnChange(listener)
	i.bindings.OnChange(listener)
}

// await returns an error unless the caches on which a lineage rests hear of changes.
func (i *Inventory) await(ctx context.Context) error {
	return cmp.Or(
		whileWatching("CRDs", i.CRDs.Await(ctx)),
		whileWatching("Services", i.Services.Await(ctx)),
		whileWatching("Namespaces", i.namespaces.Await(ctx)),
		whileWatching("workloads", i.workloads.Await(ctx)),
		whileWatching("roles", i.roles.Await(ctx)),
		whileWatching("bindings", i.bindings.Await(ctx)),
	)
}

func whileWatching(what string, err error) error {
	if err != nil {
		return fmt.Errorf("watching %s: %w", what, err)
	}
	return nil
}

// APIGroups returns those that the cluster serves, sorted. Kubernetes keeps an APIService for every version that it
// serves, and a CRD is there a moment before its APIService.
func (i *Inventory) APIGroups() []string {
	groups := sets.New[string]()
	for _, caller := range i.callers.All() {
		if _, group, _ := strings.Cut(caller.Name, "."); caller.GroupKind == apiServiceKind {
			groups.Insert(group)
		}
	}
	for _, crd := range i.CRDs.All() {
		groups.Insert(crd.Group)
	}
	return sets.List(groups)
}

// Reader reads live, with the help of the cached CRDs.
func (i *Inventory) Reader() Reader {
	return Reader{Clients: i.clients, Cache: i.CRDs, namespaceCache: i.namespaces}
}

// Cluster is the cluster as the caches have it.
func (i *Inventory) Cluster(cfg *config.Config) impact.Cluster {
	rbac := model.RBAC{Roles: i.roles.All(), Bindings: i.bindings.All()}
	return impact.Cluster{
		CRDs:       i.CRDs.All(),
		Namespaces: i.namespaces.All(),
		Services:   i.Services.All(),
		Workloads:  i.workloads.All(),
		RBAC:       rbac,
		Rights:     operator.NewRights(rbac),
		Finalizers: i.cachedFinalizers(),
		Config:     cfg,
	}
}

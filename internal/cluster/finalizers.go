package cluster

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// followFinalizers caches the controllers' finalizers on those built-in kinds that no other cache has. An object
// without any takes no memory.
func followFinalizers(ctx context.Context, clients *kube.Clients) map[string]*kube.Cache[[]string] {
	caches := map[string]*kube.Cache[[]string]{}
	for _, kind := range model.FinalizedKinds {
		if impact.IsListed(kind) {
			continue
		}
		source := kube.NewSource(clients.Metadata.Resource(kind.Readable()), func(object *metav1.PartialObjectMetadata) []string {
			return model.ControllerFinalizers(object)
		})
		caches[kind.Name] = source.FollowOnly(ctx, func(finalizers []string) bool { return len(finalizers) > 0 })
	}
	return caches
}

func (i *Inventory) cachedFinalizers() impact.Finalizers {
	on := map[string]sets.Set[string]{}
	for resource, cache := range i.finalizers {
		on[resource] = sets.New(slices.Concat(cache.All()...)...)
	}
	return impact.Finalizers{On: on}
}

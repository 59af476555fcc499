package owned

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
)

// maxDepth is far above any real chain of owners. Each step up costs a list.
const maxDepth = 32

// ClaimOwners is everything that owns a volume claim, at any depth.
type ClaimOwners struct {
	// byUID and byKind each name one claim that is owned.
	byUID  map[types.UID]types.NamespacedName
	byKind map[schema.GroupKind]types.NamespacedName
	// gaps say, by a claim's namespace, why its owners could not be followed to the top.
	gaps map[string]error
	// err is why the claims could not be listed at all.
	err error
}

// Of says whether an object owns a volume claim. A present fact names one.
func (c *ClaimOwners) Of(object metav1.Object) observe.Fact {
	if claim, found := c.byUID[object.GetUID()]; found {
		return observe.Fact{State: observe.Present, Reason: claim.String()}
	}
	return c.noneIn(object.GetNamespace())
}

// OfKind is Of for all objects of a CRD, which need not be readable.
func (c *ClaimOwners) OfKind(crd *crds.CRD) observe.Fact {
	if claim, found := c.byKind[crd.GroupKind()]; found {
		return observe.Fact{State: observe.Present, Reason: claim.String()}
	}
	return c.noneIn(metav1.NamespaceAll)
}

// noneIn is absent unless a gap could hide an owner. One without a namespace can own claims in all.
func (c *ClaimOwners) noneIn(namespace string) observe.Fact {
	err := c.gaps[namespace]
	if namespace == metav1.NamespaceAll && len(c.gaps) > 0 {
		err = c.gaps[slices.Min(slices.Collect(maps.Keys(c.gaps)))]
	}
	if err = errors.Join(c.err, err); err != nil {
		return observe.Failed(err)
	}
	return observe.Fact{State: observe.Absent}
}

// wanted are the owners whose own owners are still to be read, each with a claim below it.
type wanted map[schema.GroupVersionKind]map[types.UID]types.NamespacedName

// ReadClaimOwners lists the claims live, and then only those kinds that own some.
func ReadClaimOwners(ctx context.Context, reader crds.Reader) *ClaimOwners {
	c := &ClaimOwners{byUID: map[types.UID]types.NamespacedName{}, byKind: map[schema.GroupKind]types.NamespacedName{}, gaps: map[string]error{}}
	level := wanted{}
	claims := reader.Clients.MetadataOf(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), metav1.NamespaceAll)
	err := claims.Paged(2000).Each(ctx, func(claim *metav1.PartialObjectMetadata) {
		if claim.DeletionTimestamp == nil {
			c.add(level, claim, types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
		}
	})
	if err != nil {
		c.err = fmt.Errorf("listing volume claims: %w", err)
		return c
	}
	for depth := 1; len(level) > 0; depth++ {
		above := wanted{}
		for kind, owners := range level {
			err := fmt.Errorf("the chain is over %d owners long", maxDepth)
			if depth < maxDepth {
				err = c.climb(ctx, reader, kind, owners, above)
			}
			if err == nil {
				continue
			}
			for _, claim := range owners {
				c.gaps[claim.Namespace] = fmt.Errorf("following the owners of volume claim %s past a %s: %w", claim, kind.Kind, err)
			}
		}
		level = above
	}
	return c
}

// add notes the owners of an object that is a claim, or is above one.
func (c *ClaimOwners) add(next wanted, object metav1.Object, claim types.NamespacedName) {
	for _, owner := range object.GetOwnerReferences() {
		if _, known := c.byUID[owner.UID]; known {
			continue
		}
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		c.byUID[owner.UID] = claim
		c.byKind[kind.GroupKind()] = claim
		if next[kind] == nil {
			next[kind] = map[types.UID]types.NamespacedName{}
		}
		next[kind][owner.UID] = claim
	}
}

// climb reads the owners of one kind, and notes who owns them in turn.
func (c *ClaimOwners) climb(ctx context.Context, reader crds.Reader, gvk schema.GroupVersionKind, owners map[types.UID]types.NamespacedName, above wanted) error {
	if gvk.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		return errors.New("lifeguard lists no Secrets")
	}
	kinds, err := kindsIn(ctx, reader, gvk.GroupVersion())
	i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.GroupKind == gvk.GroupKind() })
	if i < 0 {
		return err
	}
	namespaces := sets.New[string]()
	for _, claim := range owners {
		namespaces.Insert(claim.Namespace)
	}
	return kinds[i].each(ctx, reader.Clients, namespaces, func(_ schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
		if claim, found := owners[object.UID]; found {
			c.add(above, object, claim)
		}
	})
}

// kindsIn returns the kinds that an owner reference of some apiVersion can name.
func kindsIn(ctx context.Context, reader crds.Reader, version schema.GroupVersion) ([]Kind, error) {
	// Anyone can write an owner reference, and this one goes into a path.
	if len(validation.IsDNS1035Label(version.Version)) > 0 || version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0 {
		return nil, nil
	}
	if version.Group != "" {
		if group, err := reader.Group(ctx, version.Group); err != nil || len(group) > 0 {
			return customKinds(group), err
		}
	}
	return discover(ctx, reader.Clients, version)
}

func discover(ctx context.Context, clients *kube.Clients, version schema.GroupVersion) ([]Kind, error) {
	list, err := clients.ServerResourcesForGroupVersionWithContext(ctx, version.String())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return collectedKinds(list), nil
}

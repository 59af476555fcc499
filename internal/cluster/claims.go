package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// maxDepth is far above any real chain of owners. Each step up costs a list.
const maxDepth = 32

// ownerLevel is the owners whose own owners are still to be read, each with a claim below it.
type ownerLevel map[schema.GroupVersionKind]map[types.UID]types.NamespacedName

// add notes the owners of an object that is a claim, or is above one.
func (l ownerLevel) add(known *impact.ClaimOwners, object metav1.Object, claim types.NamespacedName) {
	for _, reference := range object.GetOwnerReferences() {
		known.AddOwned(reference.UID, object.GetUID())
		if !known.Add(reference, claim) {
			continue
		}
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		if l[kind] == nil {
			l[kind] = map[types.UID]types.NamespacedName{}
		}
		l[kind][reference.UID] = claim
	}
}

// ClaimOwners reads what owns volume claims. It lists the claims, and then only the kinds that own some.
func (r Reader) ClaimOwners(ctx context.Context) *impact.ClaimOwners {
	known := impact.NewClaimOwners()
	level := ownerLevel{}
	claims := r.Clients.MetadataOf(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), metav1.NamespaceAll)
	err := claims.Paged(2000).Each(ctx, func(claim *metav1.PartialObjectMetadata) {
		if claim.DeletionTimestamp == nil {
			known.AddClaim(claim.UID, nameOf(claim))
			level.add(known, claim, nameOf(claim))
		}
	})
	if err != nil {
		known.AddGap(metav1.NamespaceAll, kube.Unobserved(fmt.Errorf("listing volume claims: %w", err)))
		return known
	}
	for depth := 1; len(level) > 0; depth++ {
		above := ownerLevel{}
		for kind, owners := range level {
			err := fmt.Errorf("the chain is over %d owners long", maxDepth)
			if depth < maxDepth {
				err = r.eachOwner(ctx, kind, owners, func(object metav1.Object) { above.add(known, object, owners[object.GetUID()]) })
			}
			if err == nil {
				continue
			}
			for _, claim := range owners {
				gap := kube.Unobserved(fmt.Errorf("following the owners of volume claim %s past a %s: %w", claim, kind.Kind, err))
				gap.PublicReason = "the owners of some could not be followed"
				known.AddGap(claim.Namespace, gap)
			}
		}
		level = above
	}
	return known
}

// eachOwner visits the metadata of the given owners, which are all of one kind.
func (r Reader) eachOwner(ctx context.Context, gvk schema.GroupVersionKind, owners map[types.UID]types.NamespacedName, visit func(metav1.Object)) error {
	if gvk.GroupKind() == model.SecretKind {
		return errors.New("lifeguard lists no Secrets")
	}
	kinds, err := kindsIn(ctx, r, gvk.GroupVersion())
	i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.GroupKind == gvk.GroupKind() })
	if i < 0 {
		return err
	}
	namespaces := sets.New[string]()
	for _, claim := range owners {
		namespaces.Insert(claim.Namespace)
	}
	return kinds[i].each(ctx, r.Clients, namespaces, func(_ schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
		if _, found := owners[object.UID]; found {
			visit(object)
		}
	})
}

// kindsIn returns the kinds that an owner reference of some apiVersion can name.
func kindsIn(ctx context.Context, reader Reader, version schema.GroupVersion) ([]Kind, error) {
	// Anyone can write an owner reference, and this one goes into a path.
	if len(validation.IsDNS1035Label(version.Version)) > 0 || version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0 {
		return nil, nil
	}
	if version.Group != "" {
		if group, err := reader.GroupCRDs(ctx, version.Group); err != nil || len(group) > 0 {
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

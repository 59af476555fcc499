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

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// maxDepth is far above any real chain of owners. Each step up costs a list.
const maxDepth = 32

// ascent reads the graph above the volume claims, one level of owners at a time.
type ascent struct {
	Reader
	graph *graph.Graph
	gaps  map[string]model.Fact
	// asked are the owners that have been on some level, and next those that are still to be read.
	asked sets.Set[types.UID]
	next  map[schema.GroupVersionKind]ownersOfKind
}

// ownersOfKind has, for each owner, a claim below it.
type ownersOfKind map[types.UID]types.NamespacedName

// ClaimOwners reads what could take volume claims along. It lists the claims, and then only the kinds that are above some.
func (r Reader) ClaimOwners(ctx context.Context) *impact.ClaimOwners {
	a := &ascent{
		Reader: r, graph: graph.New(), gaps: map[string]model.Fact{},
		asked: sets.New[types.UID](), next: map[schema.GroupVersionKind]ownersOfKind{},
	}
	if err := a.start(ctx); err != nil {
		a.gaps[metav1.NamespaceAll] = kube.Unobserved(err)
	}
	for depth := 1; len(a.next) > 0; depth++ {
		level := a.next
		a.next = map[schema.GroupVersionKind]ownersOfKind{}
		for kind, owners := range level {
			err := fmt.Errorf("the chain is over %d owners long", maxDepth)
			if depth < maxDepth {
				err = a.readOwners(ctx, kind, owners)
			}
			if err != nil {
				a.noteGap(kind, owners, err)
			}
		}
	}
	return impact.NewClaimOwners(a.graph, a.gaps)
}

// start adds the claims, and the Namespaces that have owners.
func (a *ascent) start(ctx context.Context) error {
	oneIn := map[string]types.NamespacedName{}
	claims := a.Clients.MetadataOf(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), metav1.NamespaceAll)
	err := claims.Paged(2000).Each(ctx, func(claim *metav1.PartialObjectMetadata) {
		if claim.DeletionTimestamp == nil {
			oneIn[claim.Namespace] = nameOf(claim)
			a.add(vertexOf(model.ClaimKind, claim), claim.OwnerReferences, nameOf(claim))
		}
	})
	if err != nil {
		return whileListing("volume claims", err)
	}
	namespaces, err := a.namespaces(ctx)
	for _, namespace := range namespaces {
		if claim, hasClaim := oneIn[namespace.Name]; hasClaim {
			a.add(graph.FromNode(namespace), namespace.OwnerReferences, claim)
		} else if len(namespace.OwnerReferences) > 0 {
			// A refusal names it.
			a.graph.Add(graph.FromNode(namespace))
		}
	}
	return err
}

func vertexOf(kind schema.GroupKind, object metav1.Object) graph.Object {
	ref := model.ObjectRef{GroupKind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	vertex := graph.NewObject(ref, object.GetUID(), object.GetOwnerReferences())
	vertex.Deleting = object.GetDeletionTimestamp() != nil
	return vertex
}

// add adds an object that is a claim or is above one, and puts its owners on the next level.
func (a *ascent) add(object graph.Object, references []metav1.OwnerReference, claim types.NamespacedName) {
	a.graph.Add(object)
	for _, reference := range references {
		if a.asked.Has(reference.UID) {
			continue
		}
		a.asked.Insert(reference.UID)
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		if a.next[kind] == nil {
			a.next[kind] = ownersOfKind{}
		}
		a.next[kind][reference.UID] = claim
	}
}

// noteGap adds the owners that could not be read, as far as the references describe them.
func (a *ascent) noteGap(kind schema.GroupVersionKind, owners ownersOfKind, err error) {
	for uid, claim := range owners {
		a.graph.Add(graph.Object{GroupKind: kind.GroupKind(), UID: uid})
		gap := kube.Unobserved(fmt.Errorf("following the owners of volume claim %s past a %s: %w", claim, kind.Kind, err))
		gap.PublicReason = "the owners of some could not be followed"
		a.gaps[claim.Namespace] = gap
	}
}

// readOwners adds some owners of one kind, and their CRD.
func (a *ascent) readOwners(ctx context.Context, gvk schema.GroupVersionKind, owners ownersOfKind) error {
	if gvk.GroupKind() == model.SecretKind {
		return errors.New("lifeguard lists no Secrets")
	}
	kinds, err := kindsIn(ctx, a.Reader, gvk.GroupVersion())
	i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.GroupKind == gvk.GroupKind() })
	if i < 0 {
		return err
	}
	kind := kinds[i]
	namespaces := sets.New[string]()
	for _, claim := range owners {
		namespaces.Insert(claim.Namespace)
		if kind.CRD != nil {
			a.add(graph.FromCRD(kind.CRD), kind.CRD.OwnerReferences, claim)
		}
	}
	return kind.each(ctx, a.Reader, namespaces, func(_ schema.GroupVersionResource, object *metav1.PartialObjectMetadata) {
		if claim, isOwner := owners[object.UID]; isOwner {
			a.add(vertexOf(kind.GroupKind, object), object.OwnerReferences, claim)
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

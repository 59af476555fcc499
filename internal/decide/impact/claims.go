package impact

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// ClaimOwners is everything that owns a volume claim, at any depth. Those claims go along with it.
type ClaimOwners struct {
	// byUID and byKind each name one claim that is owned.
	byUID  map[types.UID]types.NamespacedName
	byKind map[schema.GroupKind]types.NamespacedName
	// inNamespace has every claim by its namespace, and owned has what each owner owns directly.
	inNamespace map[string][]string
	claims      map[types.UID]types.NamespacedName
	owned       map[types.UID][]types.UID
	// gaps say, by a claim's namespace, why its owners could not be followed to the top.
	gaps map[string]model.Fact
}

// NewClaimOwners returns the owners of no claims.
func NewClaimOwners() *ClaimOwners {
	return &ClaimOwners{
		byUID:       map[types.UID]types.NamespacedName{},
		byKind:      map[schema.GroupKind]types.NamespacedName{},
		inNamespace: map[string][]string{},
		claims:      map[types.UID]types.NamespacedName{},
		owned:       map[types.UID][]types.UID{},
		gaps:        map[string]model.Fact{},
	}
}

// Add notes an owner of a claim, or of something above one. It reports whether the owner is new.
func (c *ClaimOwners) Add(owner metav1.OwnerReference, claim types.NamespacedName) bool {
	if _, known := c.byUID[owner.UID]; known {
		return false
	}
	c.byUID[owner.UID] = claim
	c.byKind[model.KindOf(owner)] = claim
	return true
}

// AddClaim notes a claim, whether or not it has owners.
func (c *ClaimOwners) AddClaim(uid types.UID, claim types.NamespacedName) {
	c.claims[uid] = claim
	c.inNamespace[claim.Namespace] = append(c.inNamespace[claim.Namespace], claim.Name)
}

// AddOwned notes that an owner owns a claim, or something above one.
func (c *ClaimOwners) AddOwned(owner, owned types.UID) {
	c.owned[owner] = append(c.owned[owner], owned)
}

// In says whether any of some namespaces has a volume claim.
func (c *ClaimOwners) In(namespaces ...string) model.Fact {
	for _, namespace := range namespaces {
		if claims := c.inNamespace[namespace]; len(claims) > 0 {
			return model.Found(namespace + "/" + claims[0])
		}
	}
	if gap, found := c.gaps[metav1.NamespaceAll]; found && len(namespaces) > 0 {
		return gap
	}
	return model.NotFound()
}

// Along returns the volume claims and workloads that go with some erased objects: those that they own,
// and the claims in a Namespace that they go with.
func (c *ClaimOwners) Along(erased []*Effect, workloads []model.Workload) []model.ObjectRef {
	along := sets.New[model.ObjectRef]()
	addClaim := func(namespace, name string) {
		along.Insert(model.ObjectRef{GroupKind: model.ClaimKind, Namespace: namespace, Name: name})
	}
	going := sets.New[types.UID]()
	namespaces := sets.New[string]()
	for _, effect := range erased {
		going.Insert(effect.UID)
		if effect.InNamespace {
			namespaces.Insert(effect.Namespace)
		}
	}
	for namespace := range namespaces {
		for _, name := range c.inNamespace[namespace] {
			addClaim(namespace, name)
		}
	}
	for _, uid := range Descendants(going, c.owned) {
		going.Insert(uid)
		if claim, found := c.claims[uid]; found {
			addClaim(claim.Namespace, claim.Name)
		}
	}
	for _, workload := range workloads {
		if slices.ContainsFunc(workload.OwnerReferences, func(owner metav1.OwnerReference) bool { return going.Has(owner.UID) }) {
			along.Insert(workload.Ref())
		}
	}
	return slices.SortedFunc(maps.Keys(along), model.CompareRefs)
}

// AddGap notes that the owners of some claim in a namespace, or in any for "", are unobserved.
func (c *ClaimOwners) AddGap(namespace string, why model.Fact) { c.gaps[namespace] = why }

// Of says whether an object owns a volume claim. A present fact names one.
func (c *ClaimOwners) Of(object model.Object) model.Fact {
	if claim, found := c.byUID[object.UID]; found {
		return model.Found(claim.String())
	}
	return c.noneIn(object.Namespace)
}

// OfKind is Of for all objects of a CRD, which need not be readable.
func (c *ClaimOwners) OfKind(crd *model.CRD) model.Fact {
	if claim, found := c.byKind[crd.GroupKind()]; found {
		return model.Found(claim.String())
	}
	return c.noneIn(metav1.NamespaceAll)
}

// noneIn is absent unless a gap could hide an owner. One without a namespace can own claims in all.
func (c *ClaimOwners) noneIn(namespace string) model.Fact {
	if namespace == metav1.NamespaceAll && len(c.gaps) > 0 {
		namespace = slices.Min(slices.Collect(maps.Keys(c.gaps)))
	}
	for _, where := range []string{metav1.NamespaceAll, namespace} {
		if gap, found := c.gaps[where]; found {
			return gap
		}
	}
	return model.NotFound()
}

// Descendants returns all that the roots own at any depth, and that is no root itself. children has the
// objects that each owner owns directly.
func Descendants(roots sets.Set[types.UID], children map[types.UID][]types.UID) []types.UID {
	var below []types.UID
	seen := roots.Clone()
	for queue := sets.List(roots); len(queue) > 0; queue = queue[1:] {
		for _, child := range children[queue[0]] {
			if !seen.Has(child) {
				seen.Insert(child)
				below = append(below, child)
				queue = append(queue, child)
			}
		}
	}
	return below
}

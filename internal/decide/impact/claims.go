package impact

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// ClaimOwners is everything that could take a volume claim along, by any path.
type ClaimOwners struct {
	graph *graph.Graph
	// above names one claim below each of those.
	above map[types.UID]*graph.Object
	gaps  map[string]model.Fact
}

// NewClaimOwners takes a graph of the claims and all that is above them. gaps say, by a claim's namespace or for all
// by "", why the way up could not be followed to the top.
func NewClaimOwners(g *graph.Graph, gaps map[string]model.Fact) *ClaimOwners {
	return &ClaimOwners{graph: g, above: g.Above(g.OfKind(model.ClaimKind)), gaps: gaps}
}

func found(claim *graph.Object) model.Fact {
	return model.Found(text.Name(claim.Namespace, claim.Name))
}

// In says whether any of some namespaces has a volume claim.
func (c *ClaimOwners) In(namespaces ...string) model.Fact {
	for _, namespace := range namespaces {
		for _, object := range c.graph.In(namespace) {
			if object.GroupKind == model.ClaimKind {
				return found(object)
			}
		}
	}
	if gap, isGap := c.gaps[metav1.NamespaceAll]; isGap && len(namespaces) > 0 {
		return gap
	}
	return model.NotFound()
}

// Of says whether a volume claim goes with an object. A present fact names one.
func (c *ClaimOwners) Of(object model.Object) model.Fact {
	if claim := c.above[object.UID]; claim != nil {
		return found(claim)
	}
	return c.noneIn(object.Namespace)
}

// OfKind is Of for all objects of a CRD, which need not be readable.
func (c *ClaimOwners) OfKind(crd *model.CRD) model.Fact {
	for _, object := range c.graph.OfKind(crd.GroupKind()) {
		if claim := c.above[object.UID]; claim != nil {
			return found(claim)
		}
	}
	return c.noneIn(metav1.NamespaceAll)
}

// noneIn is absent unless a gap could hide an owner. One without a namespace can own claims in all.
func (c *ClaimOwners) noneIn(namespace string) model.Fact {
	if namespace == metav1.NamespaceAll && len(c.gaps) > 0 {
		namespace = slices.Min(slices.Collect(maps.Keys(c.gaps)))
	}
	for _, where := range []string{metav1.NamespaceAll, namespace} {
		if gap, isGap := c.gaps[where]; isGap {
			return gap
		}
	}
	return model.NotFound()
}

// Along returns the volume claims, Namespaces and workloads that go with some erased objects: those below them, and the
// claims in a Namespace that they go with.
func (c *ClaimOwners) Along(erased []*Effect, workloads []model.Workload) []model.ObjectRef {
	var roots []types.UID
	namespaces := sets.New[string]()
	for _, effect := range erased {
		roots = append(roots, effect.UID)
		if effect.InNamespace {
			namespaces.Insert(effect.Namespace)
		}
	}
	below := c.graph.Below(roots)
	going := sets.New(roots...)
	for _, object := range below {
		going.Insert(object.UID)
	}
	for namespace := range namespaces {
		below = append(below, c.graph.In(namespace)...)
	}
	along := sets.New[model.ObjectRef]()
	for _, object := range below {
		if object.GroupKind == model.ClaimKind || object.GroupKind == model.NamespaceKind {
			along.Insert(object.ObjectRef)
		}
	}
	for _, workload := range workloads {
		if slices.ContainsFunc(workload.OwnerReferences, func(owner metav1.OwnerReference) bool { return going.Has(owner.UID) }) {
			along.Insert(workload.Ref())
		}
	}
	return slices.SortedFunc(maps.Keys(along), model.CompareRefs)
}

package impact

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Finalizers are the controllers' finalizers on the objects of those of model.FinalizedKinds that a Cluster has no
// list of, by resource.
type Finalizers struct {
	On map[string]sets.Set[string]
	// Unread means that any may be there.
	Unread bool
}

// IsListed reports whether a Cluster has every object of a built-in kind.
func IsListed(kind *model.CRD) bool {
	return isClusterKind(model.ObjectRef{GroupKind: kind.GroupKind()})
}

// signed returns a function that reports whether some object of a built-in kind may have a workload's finalizer.
func (c Cluster) signed() func(*model.CRD, operator.Signature) bool {
	listed := map[schema.GroupKind]sets.Set[string]{}
	note := func(kind schema.GroupKind, finalizers []string) {
		for _, finalizer := range finalizers {
			if listed[kind] == nil {
				listed[kind] = sets.New[string]()
			}
			listed[kind].Insert(finalizer)
		}
	}
	for _, namespace := range c.Namespaces {
		note(model.NamespaceKind, namespace.Finalizers)
	}
	for _, service := range c.Services {
		note(model.ServiceKind, service.Finalizers)
	}
	for _, workload := range c.Workloads {
		note(workload.Ref().GroupKind, workload.Finalizers)
	}
	return func(kind *model.CRD, signature operator.Signature) bool {
		known := listed[kind.GroupKind()]
		if !IsListed(kind) {
			known = c.Finalizers.On[kind.Name]
		}
		return !IsListed(kind) && c.Finalizers.Unread || slices.ContainsFunc(known.UnsortedList(), signature.Signs)
	}
}

// finalized returns the built-in objects that may have a workload's finalizer.
func (c Cluster) finalized(candidate operator.Candidate, signed func(*model.CRD, operator.Signature) bool) operator.Scope {
	var scope operator.Scope
	for _, kind := range model.FinalizedKinds {
		if writable := candidate.Writable(kind); len(writable) > 0 && signed(kind, candidate.Signature(nil, c.Config)) {
			scope = append(scope, writable...)
		}
	}
	return scope
}

// affectedBuiltIns returns the built-in kinds whose objects may be left with the finalizer of a workload that goes.
func (c Cluster) affectedBuiltIns(change *model.Change, going, heirs []operator.Candidate, left *survivors) []AffectedCRD {
	if len(going) == 0 {
		return nil
	}
	signed := c.signed()
	signatures := make([]operator.Signature, len(going))
	for i, candidate := range going {
		signatures[i] = candidate.Signature(c.shippedGroups(change, candidate), c.Config)
	}
	var all []AffectedCRD
	for _, kind := range model.FinalizedKinds {
		affected := AffectedCRD{CRD: kind, change: change, config: c.Config, survivors: left, someByName: true}
		for i, candidate := range going {
			if scope := candidate.Writable(kind); len(scope) > 0 && signed(kind, signatures[i]) {
				affected.lose(controller{Candidate: candidate, scope: scope, signature: &signatures[i]}, heirs)
			}
		}
		affected.findSurvivors()
		if affected.Possible() != 0 {
			all = append(all, affected)
		}
	}
	return all
}

// shippedGroups are those of the CRDs that came with a workload, and that it may write.
func (c Cluster) shippedGroups(change *model.Change, candidate operator.Candidate) []string {
	var groups []string
	for _, crd := range c.CRDs {
		if shipped(change, candidate.Workload, crd) == model.Present && len(candidate.Writable(crd)) > 0 {
			groups = append(groups, crd.Group)
		}
	}
	return groups
}

package impact

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Bystander is a CRD whose objects a change can reach only through their owners.
func (c Cluster) Bystander(crd *model.CRD, change *model.Change) AffectedCRD {
	return AffectedCRD{CRD: crd, Unguarded: !c.Config.Guards(crd.Group), change: change, config: c.Config, isBystander: true}
}

// Others returns the CRDs that are not among the affected ones, and whose objects can be read.
func (c Cluster) Others(affected []AffectedCRD) []*model.CRD {
	names := sets.New[string]()
	for _, crd := range affected {
		names.Insert(crd.CRD.Name)
	}
	return slices.DeleteFunc(slices.Clone(c.CRDs), func(crd *model.CRD) bool {
		return names.Has(crd.Name) || !c.Config.Covers(crd.Group) || !crd.Established || len(crd.Served) == 0
	})
}

// Unattended returns the other CRDs in the API groups whose controller goes, and that no other workload controls. The
// operator may only read their objects, which then come to no harm. They are saved with the rest all the same.
func (c Cluster) Unattended(change *model.Change, affected []AffectedCRD) []AffectedCRD {
	lost := map[string]operator.Scope{}
	var left *survivors
	for _, crd := range affected {
		if !crd.CRD.BuiltIn && len(crd.controlled) > 0 {
			lost[crd.CRD.Group] = append(lost[crd.CRD.Group], crd.controlled...)
			left = crd.survivors
		}
	}
	if left == nil {
		return nil
	}
	heirs := c.rightsAfter(change).Candidates(change.Heirs, c.Config)
	var all []AffectedCRD
	for _, crd := range c.Others(affected) {
		if scope := lost[crd.Group]; len(scope) > 0 && len(left.controllersOf(crd, slices.Concat(left.all(), heirs))) == 0 {
			unattended := c.Bystander(crd, change)
			unattended.unattended = scope
			all = append(all, unattended)
		}
	}
	return all
}

// Surroundings say where the operators of some CRDs may have made objects.
type Surroundings struct {
	// Groups are the operators' own API groups.
	Groups    sets.Set[string]
	operators []operator.Candidate
}

// Surroundings returns those of the operators of the affected CRDs.
func (c Cluster) Surroundings(change *model.Change, subject model.ObjectRef, affected []AffectedCRD) Surroundings {
	groups := sets.New[string]()
	var crds []*model.CRD
	for _, crd := range affected {
		if !crd.CRD.BuiltIn {
			crds = append(crds, crd.CRD)
		}
	}
	operators := c.Operators(change, subject, crds)
	for _, crd := range append(crds, c.OperatedBy(operators, change)...) {
		groups.Insert(crd.Group)
	}
	return Surroundings{Groups: groups, operators: c.Rights.Candidates(operators, c.Config)}
}

// Has reports whether a CRD is in the operators' own groups, or whether a rule that names its group lets one write it.
func (s Surroundings) Has(crd *model.CRD) bool {
	return s.Groups.Has(crd.Group) || slices.ContainsFunc(s.operators, func(candidate operator.Candidate) bool { return candidate.WritesByName(crd) })
}

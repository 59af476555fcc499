// Package impact works out all that a Change would do to custom resources, and what would go along. It
// exempts nothing: that is the verdict's part, and a backup needs the whole.
package impact

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Cluster is what a Change is weighed against.
type Cluster struct {
	CRDs   []*model.CRD
	Rights operator.Rights
	// Workloads are all in the cluster. They are needed only where NeedsWorkloads says so.
	Workloads []model.Workload
	Config    *config.Config
}

// NeedsWorkloads reports whether the impact of a change depends on the workloads that stay.
func NeedsWorkloads(change *model.Change) bool {
	return change.MayShipMore && len(change.Namespaces) > 0 && len(change.Workloads) > 0
}

// AffectedCRD is what a Change means for the objects of one CRD.
type AffectedCRD struct {
	CRD *model.CRD
	// Goes means that the CRD itself is deleted.
	Goes bool

	change *model.Change
	config *config.Config
	// losesConversion means that its conversion Service goes.
	losesConversion bool
	// controlled are the objects whose controller goes.
	controlled operator.Scope
	// belongs means that the CRD came with an operator whose Namespace goes.
	belongs bool
	// someByName means that the remover deletes some of its objects by name.
	someByName bool
}

// Affected returns the CRDs whose objects a change could harm. An operator with any is guarded.
func Affected(change *model.Change, cluster Cluster) []AffectedCRD {
	going := cluster.Rights.Candidates(change.Workloads, cluster.Config)
	everyWorkload := cluster.Rights.Candidates(cluster.Workloads, cluster.Config)
	kindsByName := change.DroppedKinds.Clone()
	for ref := range change.ByName {
		kindsByName.Insert(ref.GroupKind)
	}
	var all []AffectedCRD
	for _, crd := range cluster.CRDs {
		if !cluster.Config.Covers(crd.Group) {
			continue
		}
		service, hasService := crd.Service()
		affected := AffectedCRD{
			CRD:             crd,
			Goes:            change.CRDs.Has(crd.Name) && !crd.Terminating,
			change:          change,
			config:          cluster.Config,
			losesConversion: hasService && change.Services.Has(service),
			someByName:      kindsByName.Has(crd.GroupKind()),
		}
		mayControlAll := false
		for _, candidate := range going {
			control := candidate.Control(crd, shipped(change, candidate.Owner, crd))
			affected.controlled = append(affected.controlled, control.Sure...)
			mayControlAll = mayControlAll || control.Possible.IsEverywhere()
		}
		if crd.Namespaced && len(change.Namespaces) > 0 {
			affected.belongs = cameWith(change, crd) || mayControlAll && isUnclaimed(crd, everyWorkload)
		}
		if affected.Possible() != 0 {
			all = append(all, affected)
		}
	}
	return all
}

// shipped says whether a CRD came with the Owner of a workload that goes.
func shipped(change *model.Change, workloadOwner model.Owner, crd *model.CRD) model.State {
	switch {
	case change.Shipped.Has(crd.Name) || crd.Owner.Is(workloadOwner):
		return model.Present
	case change.MayShipMore:
		return model.Unobserved
	}
	return model.Absent
}

func cameWith(change *model.Change, crd *model.CRD) bool {
	return crd.Owner.In(change.Owners) || change.Shipped.Has(crd.Name)
}

// isUnclaimed reports whether a CRD may have come from any chart's crds/ folder: it names no Owner,
// and no running workload is seen to be its operator.
func isUnclaimed(crd *model.CRD, everyWorkload []operator.Candidate) bool {
	if crd.Owner.Exists() {
		return false
	}
	_, operated := operator.Running(everyWorkload, crd)
	return !operated
}

// Possible is the harm that some object of the CRD could come to.
func (a AffectedCRD) Possible() model.Harm {
	var harm model.Harm
	if a.losesConversion {
		harm |= model.Unreadable
	}
	if len(a.controlled) > 0 {
		harm |= model.Undeletable
	}
	someGo := a.someByName || a.CRD.Namespaced && len(a.change.Namespaces) > 0
	if a.Goes || a.belongs || harm != 0 && someGo {
		harm |= model.Erased
	}
	return harm
}

// Namespace is the one namespace in which objects could come to harm, or "" if there are several.
func (a AffectedCRD) Namespace() string {
	onlyWithNamespace := a.Possible() == model.Erased && !a.Goes && !a.someByName
	switch {
	case a.Possible() == model.Undeletable:
		return a.controlled.Namespace()
	case onlyWithNamespace && len(a.change.Namespaces) == 1:
		return a.change.Namespaces.UnsortedList()[0]
	}
	return metav1.NamespaceAll
}

package dependents

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// Removal is what is about to go with one release. All of it was seen on live objects.
type Removal struct {
	Release    release.ID
	CRDs       sets.Set[string]
	Services   sets.Set[types.NamespacedName]
	Workloads  []rights.Workload
	Namespaces sets.Set[string]
	// Ships reports whether the chart ships a CRD, and MayShip whether it might, unseen.
	Ships, MayShip func(*crds.CRD) bool
	// Deletes has a test for each kind of which the removal deletes some objects by name.
	Deletes map[schema.GroupKind]func(metav1.Object) bool
	// Cleans means that a pre-delete hook is starting, whose job is the release's own objects.
	Cleans bool
	// Accepted harms are not looked for.
	Accepted Harm
}

// NewRemoval returns a removal of nothing, from a release whose record is not at hand.
func NewRemoval(id release.ID) *Removal {
	return &Removal{
		Release:    id,
		CRDs:       sets.New[string](),
		Services:   sets.New[types.NamespacedName](),
		Namespaces: sets.New[string](),
		Ships:      func(crd *crds.CRD) bool { return crd.Release == id },
		MayShip:    func(*crds.CRD) bool { return false },
		Deletes:    map[schema.GroupKind]func(metav1.Object) bool{},
	}
}

// Stake is what a removal means for the objects of one CRD.
type Stake struct {
	CRD *crds.CRD
	// Accepted is the removal's, and what an override on the CRD adds.
	Accepted Harm

	removal    *Removal
	config     *config.Config
	deletesCRD bool
	converts   bool
	controls   rights.Scope
	// ownsCRD matters when a Namespace goes and the CRD stays.
	ownsCRD bool
}

// controller is a workload that goes, with what it may write and what the configuration says of it.
type controller struct {
	grants      rights.Grants
	corrections config.Release
}

func (c controller) scope(crd *crds.CRD, shipped bool) rights.Scope {
	switch {
	case slices.Contains(c.corrections.DoesNotControl, crd.Name):
		return nil
	case slices.Contains(c.corrections.Controls, crd.Name):
		return rights.Everywhere
	}
	return c.grants.Control(crd, shipped)
}

// Stakes returns the CRDs that a removal touches. A release with any is guarded.
func (r *Removal) Stakes(all []*crds.CRD, graph rights.Graph, cfg *config.Config) []Stake {
	if cfg.Release(r.Release).Ignore {
		return nil
	}
	controllers := make([]controller, len(r.Workloads))
	for i, workload := range r.Workloads {
		controllers[i] = controller{grants: graph.Of(workload.Account), corrections: cfg.Release(cmp.Or(workload.Release, r.Release))}
	}
	var stakes []Stake
	for _, crd := range all {
		if !cfg.Covers(crd.Group) {
			continue
		}
		service, hasService := crd.Service()
		stake := Stake{
			CRD: crd, Accepted: r.Accepted, removal: r, config: cfg,
			deletesCRD: r.CRDs.Has(crd.Name) && !crd.Terminating,
			converts:   hasService && r.Services.Has(service),
			ownsCRD:    crd.Namespaced && len(r.Namespaces) > 0 && r.owns(crd, controllers),
		}
		for _, c := range controllers {
			stake.controls = append(stake.controls, c.scope(crd, r.Ships(crd))...)
		}
		if stake.deletesCRD {
			stake.Accepted |= Accepted(crd.AllowDelete)
		}
		if stake.Possible() != 0 {
			stakes = append(stakes, stake)
		}
	}
	return stakes
}

// owns reports whether a CRD is the release's. Where that cannot be seen, a workload that may write its
// objects everywhere is taken for its operator, as Velero's is with nothing but wildcard rights.
func (r *Removal) owns(crd *crds.CRD, controllers []controller) bool {
	if crd.Release == r.Release || r.Ships(crd) {
		return true
	}
	return slices.ContainsFunc(controllers, func(c controller) bool { return c.scope(crd, true).IsEverywhere() }) && r.MayShip(crd)
}

// Possible is the harm that some object of the CRD could come to.
func (s Stake) Possible() Harm {
	var harm Harm
	if s.converts {
		harm |= Unreadable
	}
	if len(s.controls) > 0 {
		harm |= Undeletable
	}
	someGo := s.CRD.Namespaced && len(s.removal.Namespaces) > 0 || s.removal.Deletes[s.CRD.GroupKind()] != nil
	if s.deletesCRD || s.ownsCRD || harm != 0 && someGo {
		harm |= Erased
	}
	return harm
}

// namespace is the one namespace in which objects could come to harm, or "" if there are several.
func (s Stake) namespace() string {
	byNamespaceAlone := s.Possible() == Erased && !s.deletesCRD && s.removal.Deletes[s.CRD.GroupKind()] == nil
	switch {
	case s.Possible() == Undeletable:
		return s.controls.Namespace()
	case byNamespaceAlone && len(s.removal.Namespaces) == 1:
		return s.removal.Namespaces.UnsortedList()[0]
	}
	return metav1.NamespaceAll
}

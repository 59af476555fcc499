package dependents

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/finalizer"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// Removal is what is about to go from one release. All of it was seen on live objects.
type Removal struct {
	Release    release.ID
	CRDs       sets.Set[string]
	Services   sets.Set[types.NamespacedName]
	Accounts   []rights.Account
	Namespaces sets.Set[string]
	// Ships reports whether the chart ships a CRD.
	Ships func(*crds.CRD) bool
	// Deletes reports whether Helm itself deletes an object that carries the release's annotations.
	Deletes func(*crds.CRD, metav1.Object) bool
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
		Deletes:    func(*crds.CRD, metav1.Object) bool { return true },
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

// Stakes returns the CRDs that a removal touches. A release with any is guarded.
func (r *Removal) Stakes(all []*crds.CRD, graph rights.Graph, cfg *config.Config) []Stake {
	corrections := cfg.Release(r.Release)
	if corrections.Ignore {
		return nil
	}
	grants := make([]rights.Grants, len(r.Accounts))
	for i, account := range r.Accounts {
		grants[i] = graph.Of(account)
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
			ownsCRD:    crd.Namespaced && len(r.Namespaces) > 0 && crd.Release == r.Release,
		}
		switch {
		case len(grants) == 0 || slices.Contains(corrections.DoesNotControl, crd.Name):
		case slices.Contains(corrections.Controls, crd.Name):
			stake.controls = rights.Everywhere
		default:
			for _, granted := range grants {
				stake.controls = append(stake.controls, granted.Control(crd, r.Ships(crd))...)
			}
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

// Possible is the harm that some object of the CRD could come to.
func (s Stake) Possible() Harm {
	var harm Harm
	if s.converts {
		harm |= Unreadable
	}
	if len(s.controls) > 0 {
		harm |= Undeletable
	}
	if s.deletesCRD || s.ownsCRD || harm != 0 && s.CRD.Namespaced && len(s.removal.Namespaces) > 0 {
		harm |= Erased
	}
	return harm
}

// assess returns the harm that one object would come to. An unharmed object is idle if it is
// someone's, and merely loses its operator.
func (s Stake) assess(object metav1.Object) (harm Harm, idle bool) {
	held := len(finalizer.Of(object)) > 0
	own := s.config.IsBookkeeping(s.CRD.Name, object) ||
		release.Of(object) == s.removal.Release && s.removal.Deletes(s.CRD, object)
	// What a controller generates comes back, and what the release made goes with it.
	if !held && (own || len(object.GetOwnerReferences()) > 0) || own && s.removal.Cleans {
		return 0, false
	}
	controlled := s.controls.Holds(object.GetNamespace(), object.GetName())
	if s.converts {
		harm |= Unreadable
	}
	if controlled && held {
		harm |= Undeletable
	}
	inNamespace := s.removal.Namespaces.Has(object.GetNamespace()) && (harm != 0 || s.ownsCRD)
	if !own && (s.deletesCRD || inNamespace) {
		harm |= Erased
	}
	return harm, harm == 0 && controlled
}

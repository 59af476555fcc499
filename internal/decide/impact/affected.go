package impact

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// AffectedCRD is what a Change means for the objects of one CRD, or of a built-in kind. Only
// a finalizer can harm those: that they go with a Namespace or a chart is no concern of lifeguard's.
type AffectedCRD struct {
	CRD *model.CRD
	// Goes means that the CRD itself is deleted.
	Goes bool
	// AllowDelete is the override on a CRD that goes.
	AllowDelete string
	// Unguarded means that the server does not look at the CRD's objects in this removal. Only the plugin sets it.
	Unguarded bool

	change *model.Change
	config *config.Config
	// losesConversion means that its conversion Service goes.
	losesConversion bool
	// controlled are the objects whose controller goes, and inherited those that an heir takes over.
	controlled, inherited operator.Scope
	custody               custody
	survivors             *survivors
	// podNamespaces are those whose pods are yet to be asked for.
	podNamespaces sets.Set[string]
	// protected means that the loss of their controller harms its objects.
	protected bool
	// belongs means that the CRD came with an operator whose Namespace goes.
	belongs bool
	// someByName means that the remover may delete some of its objects by name.
	someByName bool
	// isBystander means that only their owners can bring harm to its objects. unattended are those among them whose
	// operator goes.
	isBystander bool
	unattended  operator.Scope
}

// Affected returns the CRDs whose objects a change could harm. An operator with any is guarded.
func Affected(change *model.Change, cluster Cluster) []AffectedCRD {
	going := cluster.Rights.Candidates(slices.Concat(change.Workloads, change.Regranted), cluster.Config)
	heirs := cluster.rightsAfter(change).Candidates(change.Heirs, cluster.Config)
	var everyWorkload []operator.Candidate
	if len(change.Namespaces) > 0 {
		everyWorkload = cluster.writers()
	}
	atHome := cluster.groupsAtHome(change, going)
	kindsByName, anyKind := kindsByName(change)
	left := &survivors{cluster: cluster, change: change}
	var all []AffectedCRD
	for _, crd := range cluster.CRDs {
		if !cluster.Config.Covers(crd.Group) {
			continue
		}
		service, hasService := crd.Service()
		affected := AffectedCRD{
			CRD:             crd,
			Goes:            change.CRDs.Has(crd.Name) && !crd.Terminating,
			Unguarded:       !cluster.Config.Guards(crd.Group),
			change:          change,
			config:          cluster.Config,
			survivors:       left,
			losesConversion: hasService && change.Services.Has(service) && !change.Reconverted.Has(crd.Name),
			someByName:      anyKind || kindsByName.Has(crd.GroupKind()),
		}
		if affected.Goes {
			affected.AllowDelete = crd.AllowDelete
		}
		mayControlAll := affected.loseControllers(going, heirs)
		if crd.Namespaced && len(change.Namespaces) > 0 {
			affected.belongs = atHome.Has(crd.Group) || cameWith(change, crd) || mayControlAll && isUnclaimed(crd, everyWorkload)
		}
		if affected.Possible() != 0 {
			all = append(all, affected)
		}
	}
	return append(all, cluster.affectedBuiltIns(change, going, heirs, left)...)
}

func (c Cluster) rightsAfter(change *model.Change) operator.Rights {
	if change.RBAC == nil {
		return c.Rights
	}
	return operator.NewRights(*change.RBAC)
}

// loseControllers notes which objects lose their controller, and reports whether one that goes may
// control them all.
func (a *AffectedCRD) loseControllers(going, heirs []operator.Candidate) (mayControlAll bool) {
	for _, candidate := range going {
		if a.change.OperandOf[candidate.Ref()].Has(a.CRD.GroupKind()) {
			continue
		}
		control := candidate.Control(a.CRD, shipped(a.change, candidate.Workload, a.CRD))
		mayControlAll = mayControlAll || control.Possible.IsEverywhere()
		if len(control.Sure) > 0 {
			a.lose(controller{Candidate: candidate, scope: control.Sure}, heirs)
		}
	}
	a.findSurvivors()
	return mayControlAll
}

// lose notes a controller that goes, unless heirs take all its objects over.
func (a *AffectedCRD) lose(gone controller, heirs []operator.Candidate) {
	var inherited operator.Scope
	for _, heir := range heirs {
		taken := heir.TakesOver(gone.Candidate, a.CRD, a.isSibling(heir.Workload, gone.Workload))
		if heir.UID != "" && taken.MayOverlap(gone.scope) && !inherited.Covers(gone.scope) {
			a.change.Grounds = append(a.change.Grounds, heir.Node())
		}
		inherited = append(inherited, taken...)
	}
	if inherited.Covers(gone.scope) {
		return
	}
	a.protected = a.protected || a.CRD.Protected || !a.CRD.BuiltIn && a.config.For(gone.Marks.Release()).Protect
	a.controlled = append(a.controlled, gone.scope...)
	a.inherited = append(a.inherited, inherited...)
	a.custody.going = append(a.custody.going, gone)
}

// isSibling reports whether an heir is another program, which has run beside the one that goes.
func (a *AffectedCRD) isSibling(heir, gone model.Workload) bool {
	if i := slices.IndexFunc(a.change.Regranted, func(live model.Workload) bool { return live.Ref() == heir.Ref() }); i >= 0 {
		heir = a.change.Regranted[i]
	}
	return heir.UID != "" && heir.Ref() != gone.Ref() && heir.Program != gone.Program
}

func (a *AffectedCRD) findSurvivors() {
	if len(a.custody.going) > 0 {
		a.custody.staying = a.survivors.controllersOf(a.CRD, a.survivors.all())
	}
}

// kindsByName returns the kinds of which a change deletes objects by name, unless it may be any.
func kindsByName(change *model.Change) (kinds sets.Set[schema.GroupKind], anyKind bool) {
	kinds = sets.New[schema.GroupKind]()
	for ref := range change.ByName {
		kinds.Insert(ref.GroupKind)
	}
	for _, drop := range change.Drops {
		anyKind = anyKind || drop.Only == nil
		for ref := range drop.Only {
			kinds.Insert(ref.GroupKind)
		}
	}
	return kinds, anyKind
}

// shipped says whether a CRD came with what installed a workload that goes.
func shipped(change *model.Change, workload model.Workload, crd *model.CRD) model.State {
	switch {
	case change.Shipped.Has(crd.Name) || crd.Marks.NameAny(workload.Marks.Owners()):
		return model.Present
	case change.MayShipMore:
		return model.Unobserved
	}
	return model.Absent
}

// InferShipped adds the CRDs that a subchart seems to ship in its crds/ folder, which no release record has: those that
// nothing else claims, in the API groups of the release's own objects.
func (c Cluster) InferShipped(change *model.Change) {
	if !change.MayShipMore {
		return
	}
	groups := sets.New[string]()
	for ref := range change.ByName {
		groups.Insert(ref.Group)
	}
	for _, crd := range c.CRDs {
		if groups.Has(crd.Group) && isUnclaimed(crd, c.writers()) {
			change.Shipped.Insert(crd.Name)
		}
	}
}

// cameWith goes by releases alone. One Kustomization may well hold all of a cluster's operators.
func cameWith(change *model.Change, crd *model.CRD) bool {
	return crd.Marks.Release().In(change.Owners) || change.Shipped.Has(crd.Name)
}

// isUnclaimed reports whether a CRD may have come from any chart's crds/ folder: it names no release,
// and no running workload is seen to be its operator.
func isUnclaimed(crd *model.CRD, everyWorkload []operator.Candidate) bool {
	if crd.Marks.Release().Exists() {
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
	if a.protected {
		harm |= model.Unmanaged
	}
	someGo := a.someByName || a.CRD.Namespaced && len(a.change.Namespaces) > 0
	if a.Goes || a.belongs || a.hasCollected() || harm != 0 && someGo && !a.CRD.BuiltIn {
		harm |= model.Erased
	}
	return harm
}

func (a AffectedCRD) hasCollected() bool { return a.change.CollectedKinds.Has(a.CRD.GroupKind()) }

// IsBystander reports whether only their owners can bring harm to the CRD's objects.
func (a AffectedCRD) IsBystander() bool { return a.isBystander }

// MayLoseOperator reports whether some custom resource may be left without its controller or its conversion.
func (a AffectedCRD) MayLoseOperator() bool {
	return !a.CRD.BuiltIn && (a.losesConversion || len(a.controlled) > 0 || len(a.unattended) > 0 || a.change.CRDs.Has(a.CRD.Name))
}

// Namespace is the one namespace in which objects could come to harm, or "" if there are several.
func (a AffectedCRD) Namespace() string {
	onlyWithNamespace := a.Possible() == model.Erased && !a.Goes && !a.someByName && !a.hasCollected()
	switch {
	case a.Possible() == 0 && a.CRD.Namespaced:
		return a.unattended.Namespace()
	case a.Possible().Without(model.Unmanaged) == model.Undeletable:
		return a.controlled.Namespace()
	case onlyWithNamespace && len(a.change.Namespaces) == 1:
		return a.change.Namespaces.UnsortedList()[0]
	}
	return metav1.NamespaceAll
}

package orphan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Standing is what is known of the controller behind a finalizer.
type Standing int

// The standings.
const (
	// Kubernetes means that the finalizer is its own, which is never removed.
	Kubernetes Standing = iota + 1
	// Running means that a workload surely is its controller.
	Running
	// Unsure means that its operator is not seen, but that some workload might be that.
	Unsure
	// Departed means that it is tied to an operator which is gone.
	Departed
	// Stopped means that it is tied to an operator which is scaled to 0, and may be started again.
	Stopped
	// Outside means that its operator may run outside the cluster, as a managed add-on does.
	Outside
	// Untied means that nothing shows whose it is.
	Untied
)

// Holder is whose a finalizer is.
type Holder struct {
	Standing Standing
	// Operator describes the one that its name points to, as in "the operator of example.com".
	Operator string
	// Workloads run its controller or, unless it is Running, might. One may be a conversion Service.
	Workloads []model.ObjectRef
	// Idle is the workload of a Stopped operator.
	Idle model.ObjectRef
	// Evidence says why it is Outside.
	Evidence string
	// ByName means that only the finalizer's name says that the workload is its controller, so a user may overrule it.
	ByName bool
}

// IsTied reports whether the finalizer is known to be that of an operator which does not run.
func (h Holder) IsTied() bool { return h.Standing == Departed || h.Standing == Stopped }

// WorkloadName is a workload as users name it to rule it out.
func WorkloadName(ref model.ObjectRef) string {
	return strings.ToLower(ref.Kind) + "/" + ref.Namespace + "/" + ref.Name
}

// Holders are the facts that say whose the finalizers on the objects of one kind are.
type Holders struct {
	Kind   *model.CRD
	Config *config.Config
	Rights operator.Rights
	// Suspects may write some of the objects. Shipped says of each whether what installed it ships the kind's CRD.
	Suspects []operator.Suspect
	Shipped  map[model.ObjectRef]model.State
	// Stopped would be Suspects if they were not scaled to 0.
	Stopped []operator.Suspect
	// Hints are other signs that the kind's operator lives: a conversion Service, or a workload that maintains its CRD.
	Hints []model.ObjectRef
	// CRDs has at least those that TiedCRDs gives, and Operated those among them whose operator runs.
	CRDs     []*model.CRD
	Operated sets.Set[string]
	// DeadWebhooks are the names of admission webhooks that have nothing left behind them.
	DeadWebhooks []string
	// RuledOut has the WorkloadName of each that the user knows to be no operator.
	RuledOut []string
}

// IsOwn reports whether a finalizer is that of the kind's own operator.
func (h *Holders) IsOwn(finalizer string) bool {
	return !h.Kind.BuiltIn && (model.IsFinalizerOf(finalizer, h.Kind.Group) || slices.Contains(h.Config.SafeFinalizersOf(h.Kind.Name), finalizer))
}

// TiedCRDs returns those whose API group another operator's finalizer is named after.
func (h *Holders) TiedCRDs(finalizer string) []*model.CRD {
	isTied := model.IsFinalizerOf
	if h.Kind.BuiltIn {
		isTied = model.SharesDomain
	}
	return slices.DeleteFunc(slices.Clone(h.CRDs), func(crd *model.CRD) bool { return !isTied(finalizer, crd.Group) })
}

// Operator says who looks after one object of a CRD. For an object without a name, it says who looks after all.
func (h *Holders) Operator(object types.NamespacedName) Holder {
	holder := Holder{Operator: "the operator of " + h.Kind.Name}
	maybe := slices.Clone(h.Hints)
	for _, suspect := range h.Suspects {
		control := suspect.Control(h.Kind, h.Shipped[suspect.Ref()])
		if control.Sure.Has(object.Namespace, object.Name) {
			holder.Standing = Running
			holder.Workloads = []model.ObjectRef{suspect.Ref()}
			return holder
		}
		if control.Possible.Has(object.Namespace, object.Name) && !slices.Contains(maybe, suspect.Ref()) {
			maybe = append(maybe, suspect.Ref())
		}
	}
	return h.unseen(holder, object, maybe, []*model.CRD{h.Kind})
}

// Of says whose a finalizer on an object is.
func (h *Holders) Of(finalizer string, object types.NamespacedName) Holder {
	switch {
	case !model.IsControllerFinalizer(finalizer):
		return Holder{Standing: Kubernetes}
	case h.IsOwn(finalizer):
		return h.Operator(object)
	}
	writers := slices.DeleteFunc(slices.Clone(h.Suspects), func(s operator.Suspect) bool { return !s.Scope.Has(object.Namespace, object.Name) })
	for _, writer := range writers {
		if writer.Signature(nil, h.Config).Signs(finalizer) && !slices.Contains(h.RuledOut, WorkloadName(writer.Ref())) {
			return Holder{Standing: Running, Operator: "its controller", Workloads: []model.ObjectRef{writer.Ref()}, ByName: true}
		}
	}
	return h.unsigned(finalizer, object, writers)
}

// unsigned is Of for a finalizer whose name points to none of the workloads that may write the object.
func (h *Holders) unsigned(finalizer string, object types.NamespacedName, writers []operator.Suspect) Holder {
	tied := h.TiedCRDs(finalizer)
	// An operator of that domain that runs, and may not write the object, says that the finalizer is another's.
	if len(tied) > 0 && !slices.ContainsFunc(tied, func(crd *model.CRD) bool { return h.Operated.Has(crd.Name) }) {
		mayOperate := func(s operator.Suspect) bool { return len(s.MayControl(tied)) > 0 }
		return h.unseen(Holder{Operator: "the operator of " + tied[0].Group}, object, refsOf(writers, mayOperate), tied)
	}
	if i := slices.IndexFunc(h.DeadWebhooks, func(name string) bool { return h.Kind.BuiltIn && model.SharesDomain(finalizer, name) }); i >= 0 {
		return Holder{Standing: Departed, Operator: "the operator behind the dead webhook " + h.DeadWebhooks[i]}
	}
	if !h.Kind.BuiltIn {
		return Holder{Standing: Untied, Workloads: h.notRuledOut(h.Operator(object).Workloads)}
	}
	// One that has API groups would have named its finalizer after those.
	isNameless := func(s operator.Suspect) bool { return !s.Signature(nil, h.Config).HasGroups() }
	holder := Holder{Standing: Untied, Workloads: h.notRuledOut(refsOf(writers, isNameless))}
	if model.IsStorageDrivers(finalizer) {
		holder.Operator = "a storage driver"
		holder.Workloads = h.notRuledOut(refsOf(writers, func(operator.Suspect) bool { return true }))
	}
	return holder
}

// unseen completes the holder for an operator of some CRDs that no workload surely is.
func (h *Holders) unseen(holder Holder, object types.NamespacedName, maybe []model.ObjectRef, crds []*model.CRD) Holder {
	holder.Workloads = h.notRuledOut(maybe)
	holder.Standing = Departed
	isIdle := func(s operator.Suspect) bool {
		return s.Scope.Has(object.Namespace, object.Name) && len(s.MayControl(crds)) > 0
	}
	if idle := h.notRuledOut(refsOf(h.Stopped, isIdle)); len(idle) > 0 {
		holder.Standing, holder.Idle = Stopped, idle[0]
	}
	for _, crd := range crds {
		if user, found := h.Rights.OutsideController(crd); found {
			holder.Evidence = user + " has the rights of its controller"
		} else if crd.AddOn {
			holder.Evidence = "CRD " + crd.Name + " is labelled as the platform's"
		}
	}
	if holder.Evidence != "" {
		holder.Standing = Outside
	}
	if len(holder.Workloads) > 0 {
		holder.Standing = Unsure
	}
	return holder
}

func (h *Holders) notRuledOut(workloads []model.ObjectRef) []model.ObjectRef {
	return slices.DeleteFunc(slices.Clone(workloads), func(ref model.ObjectRef) bool { return slices.Contains(h.RuledOut, WorkloadName(ref)) })
}

func refsOf(suspects []operator.Suspect, wanted func(operator.Suspect) bool) []model.ObjectRef {
	var refs []model.ObjectRef
	for _, suspect := range suspects {
		if wanted(suspect) {
			refs = append(refs, suspect.Ref())
		}
	}
	return refs
}

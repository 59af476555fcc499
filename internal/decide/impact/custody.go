package impact

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// controller is a workload, and the objects of one kind that it controls.
type controller struct {
	operator.Candidate
	scope operator.Scope
	// signature is set for a built-in kind, of which it controls only the objects with its finalizer.
	signature *operator.Signature
}

func (c controller) controls(object model.Object) bool {
	return c.scope.Has(object.Namespace, object.Name) && (c.signature == nil || slices.ContainsFunc(object.Finalizers, c.signature.Signs))
}

// isNear reports whether the workload runs in an object's namespace, or is bound to that by a RoleBinding.
func (c controller) isNear(object model.Object) bool {
	return object.Namespace != "" && (c.Namespace == object.Namespace || c.scope.IsBoundIn(object.Namespace))
}

// custody is who controls the objects of one kind: some workloads that go, and some that stay.
type custody struct{ going, staying []controller }

// of says whether an object loses its controller, and names a workload that stays and may be that instead.
//
// Of two that control it, the nearer one has its finalizers. Where neither is nearer, a survivor that runs the
// same program takes over. Any other survivor leaves it open whose the object is.
func (c custody) of(object model.Object) (lost bool, survivor model.ObjectRef) {
	going := controlling(c.going, object)
	if len(going) == 0 {
		return false, model.ObjectRef{}
	}
	staying := controlling(c.staying, object)
	nearGoing, nearStaying := near(going, object), near(staying, object)
	switch {
	case len(nearStaying) > 0 && len(nearGoing) == 0:
		return false, nearStaying[0].Ref()
	case len(nearGoing) > 0:
		going, staying = nearGoing, nearStaying
	}
	if len(staying) == 0 {
		return true, model.ObjectRef{}
	}
	hasNoTwin := func(gone controller) bool {
		return !slices.ContainsFunc(staying, func(other controller) bool { return other.Program == gone.Program })
	}
	return slices.ContainsFunc(going, hasNoTwin), staying[0].Ref()
}

func controlling(all []controller, object model.Object) []controller {
	var found []controller
	for _, each := range all {
		if each.controls(object) {
			found = append(found, each)
		}
	}
	return found
}

func near(all []controller, object model.Object) []controller {
	return slices.DeleteFunc(slices.Clone(all), func(each controller) bool { return !each.isNear(object) })
}

// survivors are the running workloads that a change leaves, with the rights that it leaves them.
type survivors struct {
	cluster Cluster
	change  *model.Change
	// rights and candidates are worked out once some controller goes, which few changes come to.
	rights     *operator.Rights
	candidates []operator.Candidate
}

func (s *survivors) all() []operator.Candidate {
	if s.rights != nil {
		return s.candidates
	}
	rbac := ptr.Deref(s.change.RBAC, s.cluster.RBAC)
	goes := func(node model.Node) bool {
		return s.change.DeletesByName(node.ObjectRef, node.Marks) || s.change.Namespaces.Has(node.Namespace)
	}
	s.rights = new(operator.NewRights(model.RBAC{
		Roles:    slices.DeleteFunc(slices.Clone(rbac.Roles), func(role model.Role) bool { return goes(role.Node()) }),
		Bindings: slices.DeleteFunc(slices.Clone(rbac.Bindings), func(binding model.Binding) bool { return goes(binding.Node()) }),
	}))
	s.candidates = slices.DeleteFunc(s.rights.Writers(s.cluster.Workloads, s.cluster.Config), func(writer operator.Candidate) bool {
		ref := writer.Ref()
		// An heir stands for what its workload becomes.
		isHeir := slices.ContainsFunc(s.change.Heirs, func(heir model.Workload) bool { return heir.Ref() == ref })
		return !writer.Running || s.change.Has(ref) || isHeir || goes(model.Node{ObjectRef: ref, Ties: writer.Ties})
	})
	return s.candidates
}

// controllersOf returns those of some survivors that surely control objects of a kind.
func (s *survivors) controllersOf(kind *model.CRD, candidates []operator.Candidate) []controller {
	var found []controller
	for _, candidate := range candidates {
		isOperand := slices.ContainsFunc(candidate.OwnerReferences, func(owner metav1.OwnerReference) bool { return model.KindOf(owner) == kind.GroupKind() })
		each := controller{Candidate: candidate, scope: candidate.Control(kind, shippedWith(candidate.Workload, kind)).Sure}
		if kind.BuiltIn {
			each.scope = candidate.Writable(kind)
		}
		if isOperand || len(each.scope) == 0 {
			continue
		}
		if kind.BuiltIn {
			each.signature = new(candidate.Signature(nil, s.cluster.Config))
		}
		found = append(found, each)
	}
	return found
}

// shippedWith says whether a CRD is seen to have come with a workload.
func shippedWith(workload model.Workload, crd *model.CRD) model.State {
	if crd.Marks.NameAny(workload.Marks.Owners()) {
		return model.Present
	}
	return model.Unobserved
}

// WantsPodsOf reports whether a pod without a workload might control the objects in a namespace, as a database's
// does. It is true once for each namespace, and AddPods then takes them.
func (a *AffectedCRD) WantsPodsOf(namespace string) bool {
	if a.podNamespaces == nil && a.survivors.rights != nil {
		a.podNamespaces = sets.New(a.survivors.rights.Namespaces(a.CRD, a.config)...)
		for _, each := range slices.Concat(a.custody.going, a.custody.staying) {
			a.podNamespaces.Delete(each.Namespace)
		}
	}
	wanted := namespace != "" && a.podNamespaces.Has(namespace) && !a.change.Namespaces.Has(namespace)
	a.podNamespaces.Delete(namespace)
	return wanted
}

// AddPods counts as survivors those pods that no workload or Job has made.
func (a *AffectedCRD) AddPods(pods []model.Workload) {
	alone := slices.DeleteFunc(slices.Clone(pods), func(pod model.Workload) bool {
		return !pod.Running || slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return subjectKinds.Has(model.KindOf(owner)) }) ||
			a.change.DeletesByName(pod.Ref(), pod.Marks)
	})
	candidates := a.survivors.rights.Candidates(alone, a.config)
	a.custody.staying = append(a.custody.staying, a.survivors.controllersOf(a.CRD, candidates)...)
}

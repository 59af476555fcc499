package impact

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Operated has the API groups that each workload is the operator of.
type Operated map[model.ObjectRef]sets.Set[string]

// Operated returns that for the operators that no Helm release has installed. Tools other than Helm delete
// an operator piece by piece, and it cannot be recognised once its rights or its workload are gone.
func (l *Lineage) Operated() Operated {
	var workloads []model.Workload
	for _, node := range l.traced {
		if l.roots[node.ObjectRef] != 0 && node.Workload != nil && !node.Marks.Release().Exists() {
			workloads = append(workloads, *node.Workload)
		}
	}
	operated := Operated{}
	for _, candidate := range l.Rights.Candidates(workloads, l.Config) {
		if groups := l.groupsOf(candidate, &model.Change{}); len(groups) > 0 {
			operated[candidate.Ref()] = groups
		}
	}
	return operated
}

// groupsOf returns the API groups in which a workload controls or converts some resource. The other
// resources there are its too, although it may only read them.
func (c Cluster) groupsOf(candidate operator.Candidate, change *model.Change) sets.Set[string] {
	served := sets.New[types.NamespacedName]()
	for _, service := range c.Services {
		if service.Selects(candidate.Workload) {
			served.Insert(service.NamespacedName)
		}
	}
	groups := sets.New[string]()
	for _, crd := range c.CRDs {
		service, hasService := crd.Service()
		converts := hasService && served.Has(service)
		controls := len(candidate.Control(crd, shipped(change, candidate.Workload, crd)).Sure) > 0
		if converts || controls && !isOperandIn(crd.Group, candidate.Workload) {
			groups.Insert(crd.Group)
		}
	}
	return groups
}

// isOperandIn reports whether an operator has made a workload for an object of an API group. That operator
// runs elsewhere, and the workload's namespace is a tenant's.
func isOperandIn(group string, workload model.Workload) bool {
	return slices.ContainsFunc(workload.OwnerReferences, func(owner metav1.OwnerReference) bool { return model.KindOf(owner).Group == group })
}

// groupsAtHome returns the API groups whose operator goes together with a Namespace, or has just left it.
func (c Cluster) groupsAtHome(change *model.Change, going []operator.Candidate) sets.Set[string] {
	groups := sets.New[string]()
	if len(change.Namespaces) == 0 {
		return groups
	}
	for _, candidate := range going {
		groups = groups.Union(c.groupsOf(candidate, change))
	}
	for namespace, left := range c.formerHomes(change) {
		if change.Namespaces.Has(namespace) {
			groups = groups.Union(left)
		}
	}
	return groups
}

// formerHomes has, by namespace, the API groups whose operator seems to have been there, and that no
// workload looks after there once a change is made. Flux deletes an operator's workload before its Namespace, and the CRDs last.
func (c Cluster) formerHomes(change *model.Change) map[string]sets.Set[string] {
	var tended map[string]sets.Set[string]
	homes := map[string]sets.Set[string]{}
	add := func(namespace string, groups sets.Set[string]) {
		if tended == nil && len(groups) > 0 {
			tended = c.tendedGroups(change)
		}
		if untended := groups.Difference(tended[metav1.NamespaceAll]).Difference(tended[namespace]); len(untended) > 0 {
			homes[namespace] = untended.Union(homes[namespace])
		}
	}
	for workload, groups := range c.Recent {
		add(workload.Namespace, groups)
	}
	byOwner := map[string]sets.Set[string]{}
	for _, crd := range c.CRDs {
		if owner := crd.Marks.Main(); owner.Syncs() && crd.Namespaced && c.Config.Covers(crd.Group) {
			byOwner[owner.Title()] = byOwner[owner.Title()].Union(sets.New(crd.Group))
		}
	}
	for _, namespace := range c.Namespaces {
		if owner := namespace.Marks.Main(); owner.Syncs() {
			add(namespace.Name, byOwner[owner.Title()])
		}
	}
	return homes
}

// tendedGroups has the API groups that the running workloads which a change leaves may write, by the namespace in which
// they may, or "" for all.
func (c Cluster) tendedGroups(change *model.Change) map[string]sets.Set[string] {
	tended := map[string]sets.Set[string]{}
	for _, candidate := range c.writers() {
		if !candidate.Running || change.Has(candidate.Ref()) {
			continue
		}
		for namespace, groups := range candidate.WrittenGroups() {
			if tended[namespace] == nil {
				tended[namespace] = sets.New[string]()
			}
			tended[namespace].Insert(groups...)
		}
	}
	return tended
}

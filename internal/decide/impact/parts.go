package impact

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Related returns the CRDs in the API groups of some that are endangered, and the built-in kinds among those. If
// they are unknown, they are the subject of the deletion or, if that is no CRD, all.
func (c Cluster) Related(subject model.ObjectRef, endangered []*model.CRD) []*model.CRD {
	groups := sets.New[string]()
	for _, crd := range endangered {
		groups.Insert(crd.Group)
	}
	if _, group, _ := strings.Cut(subject.Name, "."); subject.GroupKind == model.CRDKind {
		groups.Insert(group)
	}
	related := slices.DeleteFunc(slices.Clone(c.CRDs), func(crd *model.CRD) bool { return len(groups) > 0 && !groups.Has(crd.Group) })
	return append(related, slices.DeleteFunc(slices.Clone(endangered), func(kind *model.CRD) bool { return !kind.BuiltIn })...)
}

// Operators returns the workloads that look after the objects of some CRDs, among those that a change
// takes. If it has none, they are looked for where its subject is.
func (c Cluster) Operators(change *model.Change, subject model.ObjectRef, crds []*model.CRD) []model.Workload {
	workloads := change.Workloads
	converters := c.converters(crds)
	if len(workloads) == 0 {
		workloads = slices.DeleteFunc(c.mayBeOperators(converters), func(w model.Workload) bool {
			return len(change.CRDs) == 0 && subject.GroupKind != model.CRDKind && subject != w.Ref() && subject != model.NamespaceRef(w.Namespace)
		})
	}
	candidates := c.Rights.Candidates(workloads, c.Config)
	var operators []model.Workload
	for _, candidate := range candidates {
		operates := func(crd *model.CRD) bool {
			if crd.BuiltIn {
				return len(candidate.Writable(crd)) > 0
			}
			if c.Recent[candidate.Ref()].Has(crd.Group) || candidate.Control(crd, shipped(change, candidate.Workload, crd)).Operates() {
				return true
			}
			// Of plain manifests it is never known what they ship.
			return !candidate.Marks.Main().Exists() && len(candidate.MayControl([]*model.CRD{crd})) > 0 && isUnclaimed(crd, candidates)
		}
		if anySelects(converters, &candidate.Workload) || slices.ContainsFunc(crds, operates) {
			operators = append(operators, candidate.Workload)
		}
	}
	return operators
}

// OperatedBy returns the CRDs in the API groups that some workloads of a change control or convert.
func (c Cluster) OperatedBy(operators []model.Workload, change *model.Change) []*model.CRD {
	groups := sets.New[string]()
	for _, candidate := range c.Rights.Candidates(operators, c.Config) {
		groups = groups.Union(c.groupsOf(candidate, change)).Union(c.Recent[candidate.Ref()])
	}
	return slices.DeleteFunc(slices.Clone(c.CRDs), func(crd *model.CRD) bool { return !groups.Has(crd.Group) })
}

// mayBeOperators returns the workloads that may write anything, that were operators lately, or that some Services select.
func (c Cluster) mayBeOperators(services []model.Service) []model.Workload {
	writers := sets.New[model.ObjectRef]()
	for _, writer := range c.writers() {
		writers.Insert(writer.Ref())
	}
	var found []model.Workload
	for i := range c.Workloads {
		if ref := c.Workloads[i].Ref(); writers.Has(ref) || len(c.Recent[ref]) > 0 || anySelects(services, &c.Workloads[i]) {
			found = append(found, c.Workloads[i])
		}
	}
	return found
}

// Parts returns what operators need in order to look after the objects of some CRDs, with their own
// CRDs last. callers are the cluster's.
func (c Cluster) Parts(operators []model.Workload, crds []*model.CRD, callers []model.Caller) []model.Node {
	var parts []model.Node
	for _, workload := range operators {
		parts = append(parts, workload.Node(), model.Node{ObjectRef: model.NamespaceRef(workload.Namespace)})
		parts = append(parts, mounts(workload)...)
		parts = append(parts, operator.Grantors(workload, c.RBAC)...)
	}
	converters := c.converters(crds)
	for _, service := range c.Services {
		converts := slices.ContainsFunc(converters, func(converter model.Service) bool { return converter.NamespacedName == service.NamespacedName })
		if !converts && !slices.ContainsFunc(operators, service.Selects) {
			continue
		}
		parts = append(parts, service.Node())
		for _, caller := range callers {
			if slices.Contains(caller.Services, service.NamespacedName) {
				parts = append(parts, caller.Node)
			}
		}
	}
	return append(parts, c.crdsOf(operators, crds)...)
}

func mounts(workload model.Workload) []model.Node {
	var nodes []model.Node
	add := func(kind schema.GroupKind, names ...string) {
		for _, name := range names {
			nodes = append(nodes, model.Node{ObjectRef: model.ObjectRef{GroupKind: kind, Namespace: workload.Namespace, Name: name}})
		}
	}
	add(model.ServiceAccountKind, workload.ServiceAccount)
	add(model.ConfigMapKind, workload.ConfigMaps...)
	add(model.SecretKind, workload.Secrets...)
	return nodes
}

// crdsOf returns some CRDs, and all others that their operators control. One that is missing stops most
// operators from starting.
func (c Cluster) crdsOf(operators []model.Workload, crds []*model.CRD) []model.Node {
	candidates := c.Rights.Candidates(operators, c.Config)
	var nodes []model.Node
	for _, crd := range c.CRDs {
		controls := func(candidate operator.Candidate) bool { return candidate.Control(crd, model.Absent).Operates() }
		if slices.Contains(crds, crd) || slices.ContainsFunc(candidates, controls) {
			nodes = append(nodes, crd.Node())
		}
	}
	return nodes
}

// Leftovers returns the webhook configurations that outlive a change, and then refuse requests because
// their Service is gone. Operators make such configurations at run time.
func Leftovers(change *model.Change, callers []model.Caller) []model.Node {
	var left []model.Node
	for _, caller := range callers {
		if slices.ContainsFunc(caller.FailsClosedOn, change.Services.Has) && !change.DeletesByName(caller.ObjectRef, caller.Marks) && !ownersGo(change, caller.Node) {
			left = append(left, caller.Node)
		}
	}
	return left
}

// ownersGo reports whether a cluster-scoped node has owners, and loses them all.
func ownersGo(change *model.Change, node model.Node) bool {
	for _, reference := range node.OwnerReferences {
		ref := model.ObjectRef{GroupKind: model.KindOf(reference), Name: reference.Name}
		isListed := slices.ContainsFunc(change.Drops, func(drop model.Drop) bool { return drop.Only.Has(ref) })
		if !change.Has(ref) && !change.ByName.Has(ref) && !isListed {
			return false
		}
	}
	return len(node.OwnerReferences) > 0
}

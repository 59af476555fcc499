// Package impact works out all that a Change would do to custom resources, and what would go along. It
// exempts nothing: that is the verdict's part, and a backup needs the whole.
package impact

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Cluster is what a Change is weighed against. For the deletion of a CRD without objects, that CRD and the Config will do.
type Cluster struct {
	CRDs       []*model.CRD
	Namespaces []model.Node
	Services   []model.Service
	Workloads  []model.Workload
	RBAC       model.RBAC
	// Rights are made from RBAC.
	Rights     operator.Rights
	Finalizers Finalizers
	// Recent are the operators that were seen in the last minutes, whether or not they still are any.
	Recent Operated
	Config *config.Config

	// knownWriters are the Workloads that may write anything, where a Lineage has looked them up once for all verdicts.
	knownWriters []operator.Candidate
}

// writers returns the workloads that may write anything. The caller must not change them.
func (c Cluster) writers() []operator.Candidate {
	if c.knownWriters != nil {
		return c.knownWriters
	}
	return c.Rights.Writers(c.Workloads, c.Config)
}

// eachNode visits the CRDs, the Namespaces, the Services and the workloads.
func (c Cluster) eachNode(visit func(model.Node)) {
	for _, namespace := range c.Namespaces {
		visit(namespace)
	}
	for _, crd := range c.CRDs {
		visit(crd.Node())
	}
	for _, service := range c.Services {
		visit(service.Node())
	}
	for i := range c.Workloads {
		// Workload.Node would copy each.
		workload := &c.Workloads[i]
		visit(model.Node{ObjectRef: workload.Ref(), Ties: workload.Ties, Workload: workload})
	}
}

// ReleasesIn returns those that the Services and workloads of a namespace name, and that are not left alone.
func (c Cluster) ReleasesIn(namespace string) []model.Owner {
	var releases []model.Owner
	c.eachNode(func(node model.Node) {
		if node.Namespace == namespace && !c.Config.For(node.Marks.Release()).Ignore {
			releases = append(releases, node.Marks.Release())
		}
	})
	return model.Distinct(releases)
}

// With returns the cluster with a later read of one CRD.
func (c Cluster) With(crd *model.CRD) Cluster {
	c.CRDs = append(slices.DeleteFunc(slices.Clone(c.CRDs), func(other *model.CRD) bool { return other.Name == crd.Name }), crd)
	return c
}

// Without returns the cluster as it is once some objects have been deleted.
func (c Cluster) Without(gone sets.Set[model.ObjectRef]) Cluster {
	c.Services = without(c.Services, gone)
	c.Workloads = without(c.Workloads, gone)
	c.RBAC = model.RBAC{Roles: without(c.RBAC.Roles, gone), Bindings: without(c.RBAC.Bindings, gone)}
	c.Rights = operator.NewRights(c.RBAC)
	c.knownWriters = nil
	return c
}

func without[T interface{ Node() model.Node }](all []T, gone sets.Set[model.ObjectRef]) []T {
	return slices.DeleteFunc(slices.Clone(all), func(object T) bool { return gone.Has(object.Node().ObjectRef) })
}

// converters returns the Services to which some CRDs send their conversions.
func (c Cluster) converters(crds []*model.CRD) []model.Service {
	named := sets.New[types.NamespacedName]()
	for _, crd := range crds {
		if service, found := crd.Service(); found {
			named.Insert(service)
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Services), func(service model.Service) bool { return !named.Has(service.NamespacedName) })
}

func anySelects(services []model.Service, workload *model.Workload) bool {
	for i := range services {
		if services[i].Namespace == workload.Namespace && services[i].Selects(*workload) {
			return true
		}
	}
	return false
}

// staying returns those of the running workloads that a change leaves which are wanted.
func (c Cluster) staying(change *model.Change, wanted func(*model.Workload) bool) []model.Workload {
	var found []model.Workload
	for i := range c.Workloads {
		if workload := &c.Workloads[i]; workload.Running && wanted(workload) && !change.Has(workload.Ref()) {
			found = append(found, *workload)
		}
	}
	return found
}

// Twins returns the running workloads that a change leaves, and that run the program of one that goes.
func (c Cluster) Twins(change *model.Change) []model.Workload {
	programs := sets.New[string]()
	for _, going := range change.Workloads {
		programs.Insert(going.Program)
	}
	return c.staying(change, func(workload *model.Workload) bool { return programs.Has(workload.Program) })
}

// Siblings returns the running workloads that a change leaves, and that have one of its Owners.
func (c Cluster) Siblings(change *model.Change) []model.Workload {
	return c.staying(change, func(workload *model.Workload) bool { return workload.Marks.NameAny(change.Owners) })
}

// Replaces reports whether a user is the ServiceAccount of the controller of an owner, which may be deleting
// it only to make another. Wildcard rights count unless a tool installed the owner, and so might be pruning it.
func (c Cluster) Replaces(user string, owner model.Node) bool {
	crd := model.NewKinds(c.CRDs)[owner.GroupKind]
	if crd == nil || model.IsInstaller(owner.GroupKind) {
		return false
	}
	shipped := model.Present
	if owner.Marks.Main().Exists() {
		shipped = model.Absent
	}
	return slices.ContainsFunc(c.writers(), func(candidate operator.Candidate) bool {
		return candidate.Running && candidate.User() == user && candidate.Control(crd, shipped).Sure.Has(owner.Namespace, owner.Name)
	})
}

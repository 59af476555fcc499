package rights

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
)

// Operator returns a running workload, among those given, that operates a CRD.
func (g Graph) Operator(crd *crds.CRD, workloads []Workload) (Workload, bool) {
	i := slices.IndexFunc(workloads, func(w Workload) bool { return w.Running && g.Of(w.Account).Operates(crd) })
	if i < 0 {
		return Workload{}, false
	}
	return workloads[i], true
}

// FindOperator looks, live, for a running workload or pod that operates a CRD. A present fact names it.
func (g Graph) FindOperator(ctx context.Context, clients *kube.Clients, crd *crds.CRD) observe.Fact {
	for _, namespace := range g.suspectNamespaces(crd) {
		workloads, err := kube.ListAll(ctx, append(WorkloadSources(clients, namespace), podSource(clients, namespace)))
		if err != nil {
			return observe.Failed(fmt.Errorf("listing workloads: %w", err))
		}
		if operator, found := g.Operator(crd, workloads); found {
			return observe.Fact{State: observe.Present, Reason: operator.String()}
		}
	}
	return observe.Fact{State: observe.Absent}
}

// suspectNamespaces spares a list of every pod in the cluster.
func (g Graph) suspectNamespaces(crd *crds.CRD) []string {
	namespaces := sets.New[string]()
	for s, grants := range g.grants {
		if namespace, isAccount := s.namespace(); isAccount && grants.mayOperate(crd) {
			namespaces.Insert(namespace)
		}
	}
	if namespaces.Has("") {
		return []string{""}
	}
	return sets.List(namespaces)
}

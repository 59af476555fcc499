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
	for _, namespace := range g.namespacesOf(func(grants Grants) bool { return grants.mayOperate(crd) }) {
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

// WritingPods lists, live, the running pods that may write some object of a CRD by any rule.
func (g Graph) WritingPods(ctx context.Context, clients *kube.Clients, crd *crds.CRD) ([]Workload, error) {
	writes := func(grants Grants) bool { return len(grants.Control(crd, true)) > 0 }
	var pods []Workload
	for _, namespace := range g.namespacesOf(writes) {
		err := podSource(clients, namespace).Each(ctx, func(pod Workload) {
			if pod.Running && writes(g.Of(pod.Account)) {
				pods = append(pods, pod)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("listing pods: %w", err)
		}
	}
	return pods, nil
}

// namespacesOf returns where the ServiceAccounts with some grants are, which spares a list of every pod.
func (g Graph) namespacesOf(wanted func(Grants) bool) []string {
	namespaces := sets.New[string]()
	for s, grants := range g.grants {
		if namespace, isAccount := s.namespace(); isAccount && wanted(grants) {
			namespaces.Insert(namespace)
		}
	}
	if namespaces.Has("") {
		return []string{""}
	}
	return sets.List(namespaces)
}

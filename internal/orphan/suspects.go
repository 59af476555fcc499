package orphan

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// Suspect is a running workload that may be a CRD's operator, although its rights do not show it.
// Velero, for one, has only wildcard rights.
type Suspect struct {
	rights.Workload
	// Scope is the objects that it may write.
	Scope rights.Scope
	// Declared means that the configuration says that it controls the CRD.
	Declared bool
}

// Suspects reads live every running workload that may write a CRD's objects. home is lifeguard's
// namespace: lifeguard itself may write some.
func Suspects(ctx context.Context, clients *kube.Clients, graph rights.Graph, crd *crds.CRD, cfg *config.Config, home string) ([]Suspect, error) {
	workloads, err := kube.ListAll(ctx, rights.WorkloadSources(clients, metav1.NamespaceAll))
	if err != nil {
		return nil, fmt.Errorf("listing workloads: %w", err)
	}
	workloads = slices.DeleteFunc(workloads, func(w rights.Workload) bool { return !w.Running })
	pods, err := graph.WritingPods(ctx, clients, crd)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		// A pod is named only where no workload stands for its ServiceAccount.
		if !slices.ContainsFunc(workloads, func(w rights.Workload) bool { return w.Account == pod.Account }) {
			workloads = append(workloads, pod)
		}
	}

	var suspects []Suspect
	for _, workload := range workloads {
		corrections := cfg.Release(workload.Release)
		suspect := Suspect{Workload: workload, Scope: graph.Of(workload.Account).Control(crd, true)}
		if slices.Contains(corrections.Controls, crd.Name) {
			suspect.Scope, suspect.Declared = rights.Everywhere, true
		}
		isLifeguard := workload.Account == rights.Account{Namespace: home, Name: names.Product}
		if len(suspect.Scope) > 0 && !isLifeguard && !slices.Contains(corrections.DoesNotControl, crd.Name) {
			suspects = append(suspects, suspect)
		}
	}
	return suspects, nil
}

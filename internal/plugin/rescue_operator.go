package plugin

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// requireOperatorGone stops the rescue unless live reads show that nothing will finalize the objects.
func (r *rescue) requireOperatorGone(ctx context.Context) error {
	all, err := r.reader().Group(ctx, r.crd.Group)
	if err != nil {
		return err
	}
	graph, err := rights.ReadGraph(ctx, r.clients)
	if err != nil {
		return err
	}
	operator := orphan.Finalizing(ctx, r.clients, graph, r.crd, all, func(sibling *crds.CRD) observe.Fact {
		name, _ := sibling.Service()
		health, err := backend.Inspect(ctx, r.clients, name)
		switch {
		case err != nil:
			return observe.Failed(err)
		case health.Dead():
			return observe.Fact{State: observe.Absent}
		}
		return observe.Fact{State: observe.Present}
	})
	if operator.State == observe.Absent {
		operator = r.releaseInControl(ctx, graph)
	}
	switch operator.State {
	case observe.Unobserved:
		return fmt.Errorf("cannot tell whether the operator of %s runs: %s", r.crd.Name, operator.Reason)
	case observe.Present:
		r.say("Refused: the operator of %s still runs as %s, and removing its finalizers would skip its clean-up.", r.crd.Name, operator.Reason)
		r.advise("", "If it does not get on with it, see", "kubectl lifeguard doctor")
		return exitProblem
	case observe.Absent:
	}
	return nil
}

// releaseInControl finds an operator that only the configuration or its release record reveals, as
// one with wildcard rights whose chart ships the CRD.
func (r *rescue) releaseInControl(ctx context.Context, graph rights.Graph) observe.Fact {
	workloads, err := kube.ListAll(ctx, rights.WorkloadSources(r.clients, ""))
	if err != nil {
		return observe.Failed(fmt.Errorf("listing workloads: %w", err))
	}
	for _, workload := range workloads {
		corrections := r.config.Release(workload.Release)
		if !workload.Running || !workload.Release.Valid() || slices.Contains(corrections.DoesNotControl, r.crd.Name) {
			continue
		}
		controls := slices.Contains(corrections.Controls, r.crd.Name)
		if !controls && len(graph.Of(workload.Account).Control(r.crd, true)) > 0 {
			if controls, err = r.ships(ctx, workload.Release); err != nil {
				return observe.Failed(err)
			}
		}
		if controls {
			return observe.Fact{State: observe.Present, Reason: workload.String()}
		}
	}
	return observe.Fact{State: observe.Absent}
}

func (r *rescue) ships(ctx context.Context, id release.ID) (bool, error) {
	records, err := release.Latest(ctx, r.clients, "", id.Name)
	if err != nil {
		return false, err
	}
	for _, stored := range records {
		record, err := stored.Load(ctx, r.clients)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return false, fmt.Errorf("reading release %s: %w", stored.KeptAs(), err)
		}
		if record.ID() == id {
			contents, err := record.Contents()
			return contents.ShippedCRDs.Has(r.crd.Name), err
		}
	}
	return r.crd.Release == id, nil
}

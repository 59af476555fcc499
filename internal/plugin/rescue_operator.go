package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const notOperatorFlag = "not-operator"

// requireOperatorGone stops the rescue unless live reads show that nothing will finalize the targets.
// With none given, it looks only for workloads that may write every object.
func (r *rescue) requireOperatorGone(ctx context.Context, targets []target) error {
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
	switch operator.State {
	case observe.Unobserved:
		return fmt.Errorf("cannot tell whether the operator of %s runs: %s", r.crd.Name, operator.Reason)
	case observe.Present:
		return r.refuseForOperator(operator.Reason)
	case observe.Absent:
	}
	suspects, err := orphan.Suspects(ctx, r.clients, graph, r.crd, r.config, r.home)
	if err != nil {
		return fmt.Errorf("cannot tell whether the operator of %s runs: %w", r.crd.Name, err)
	}
	return r.requireCleared(ctx, slices.DeleteFunc(suspects, func(suspect orphan.Suspect) bool {
		return !suspect.Scope.IsEverywhere() && !slices.ContainsFunc(targets, func(t target) bool {
			return suspect.Scope.Holds(t.saved.GetNamespace(), t.saved.GetName())
		})
	}))
}

func (r *rescue) refuseForOperator(operator string) error {
	r.say("Refused: the operator of %s still runs as %s, and removing its finalizers would skip its clean-up.", r.crd.Name, operator)
	r.advise("", "If it does not get on with it, see", "kubectl lifeguard doctor")
	return exitProblem
}

// requireCleared stops the rescue unless each suspect's release record, or the user, rules it out.
func (r *rescue) requireCleared(ctx context.Context, suspects []orphan.Suspect) error {
	var unsure, flags []string
	for _, suspect := range suspects {
		ships, err := r.ships(ctx, suspect.Release)
		if err != nil {
			return fmt.Errorf("cannot tell whether %s is the operator of %s: %w", suspect, r.crd.Name, err)
		}
		if suspect.Declared || ships == observe.Present {
			return r.refuseForOperator(suspect.String())
		}
		name := strings.ToLower(suspect.Kind) + "/" + suspect.Account.Namespace + "/" + suspect.Name
		if ships == observe.Unobserved && !slices.Contains(r.notOperators, name) {
			unsure = append(unsure, suspect.String())
			flags = append(flags, "--"+notOperatorFlag+"="+name)
		}
	}
	if len(unsure) == 0 {
		return nil
	}
	r.say("Refused: %s may write %s, and nothing shows whether as its operator.", text.And(unsure), r.crd.Name)
	r.advise("", "If you know that none is", r.commandWith(flags...))
	return exitProblem
}

// ships says whether a release's chart ships the CRD. That is unobserved for a workload without a
// release record, and for a chart with subcharts, whose crds/ folders a record lacks.
func (r *rescue) ships(ctx context.Context, id release.ID) (observe.State, error) {
	if !id.Valid() {
		return observe.Unobserved, nil
	}
	if r.crd.Release == id {
		return observe.Present, nil
	}
	records, err := release.Latest(ctx, r.clients, "", id.Name)
	if err != nil {
		return observe.Unobserved, err
	}
	for _, stored := range records {
		record, err := stored.Load(ctx, r.clients)
		if apierrors.IsNotFound(err) || err == nil && record.ID() != id {
			continue
		}
		if err != nil {
			return observe.Unobserved, fmt.Errorf("reading release %s: %w", stored.KeptAs(), err)
		}
		contents, err := record.Contents()
		switch {
		case contents.ShippedCRDs.Has(r.crd.Name):
			return observe.Present, nil
		case err != nil || contents.HasSubcharts:
			return observe.Unobserved, nil
		}
		return observe.Absent, nil
	}
	return observe.Unobserved, nil
}

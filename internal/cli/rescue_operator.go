package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const notOperatorFlag = "not-operator"

// requireOperatorGone stops the rescue unless live reads show that nothing will finalize the targets.
// With none given, it looks only for workloads that may write every object.
func (r *rescue) requireOperatorGone(ctx context.Context, targets []target) error {
	operators := r.reader().Operators(ctx, r.config)
	finalizing := operators.Finalizing(ctx, r.crd, r.serviceAlive)
	switch finalizing.State {
	case model.Unobserved:
		return fmt.Errorf("cannot tell whether the operator of %s runs: %s", r.crd.Name, finalizing.Reason)
	case model.Present:
		return r.refuseForOperator(finalizing.Reason)
	case model.Absent:
	}
	suspects, err := operators.Suspects(ctx, r.crd, r.serverNamespace)
	if err != nil {
		return fmt.Errorf("cannot tell whether the operator of %s runs: %w", r.crd.Name, err)
	}
	return r.ruleOut(ctx, suspects, targets)
}

// serviceAlive says whether anything is left behind a Service.
func (r *rescue) serviceAlive(ctx context.Context, name types.NamespacedName) model.Fact {
	health, err := backend.Inspect(ctx, r.clients, name)
	switch {
	case err != nil:
		return kube.Unobserved(err)
	case health.Dead():
		return model.NotFound()
	}
	return model.Fact{State: model.Present}
}

func (r *rescue) refuseForOperator(workload string) error {
	r.say("Refused: the operator of %s still runs as %s, and removing its finalizers would skip its clean-up.", r.crd.Name, workload)
	r.advise("", "If it does not get on with it, see", "kubectl lifeguard doctor")
	return exitProblem
}

// ruleOut stops the rescue unless each suspect's release record, or the user, shows that it does not
// control the targets.
func (r *rescue) ruleOut(ctx context.Context, suspects []operator.Suspect, targets []target) error {
	var unsure, flags []string
	for _, suspect := range suspects {
		if !reaches(suspect.Scope, targets) {
			continue
		}
		shipped, err := r.reader().Ships(ctx, suspect.Marks.Release(), r.crd)
		if err != nil {
			return fmt.Errorf("cannot tell whether %s is the operator of %s: %w", suspect, r.crd.Name, err)
		}
		control := suspect.Control(r.crd, shipped)
		if reaches(control.Sure, targets) {
			return r.refuseForOperator(suspect.String())
		}
		name := strings.ToLower(suspect.Kind) + "/" + suspect.Namespace + "/" + suspect.Name
		if reaches(control.Possible, targets) && !slices.Contains(r.notOperators, name) {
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

// reaches reports whether a scope has every object, or some target.
func reaches(scope operator.Scope, targets []target) bool {
	return scope.IsEverywhere() || slices.ContainsFunc(targets, func(t target) bool {
		return scope.Has(t.saved.GetNamespace(), t.saved.GetName())
	})
}

package holds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

var errNotEnforced = errors.New("the API server does not enforce lifeguard's admission policy")

// enforce returns once the API servers have a generation of the holds, or a later one. Unless the policy is required,
// it also does if they enforce no holds at all.
func (p *policy) enforce(ctx context.Context, generation int64, required bool) error {
	var settled time.Time
	err := kube.RetryUntilDone(ctx, func() error {
		err := p.sync(ctx)
		var written bool
		if settled, written = p.settlesAt(generation); written && (err == nil || apierrors.IsConflict(err)) {
			return nil
		}
		if apierrors.IsNotFound(err) && !required {
			return nil
		}
		return cmp.Or(err, errors.New("it does not have the holds yet"))
	})
	if err != nil {
		return err
	}
	// A dry run that is sent now arrives at about the time at which the policy has settled.
	kube.Pause(ctx, time.Until(settled)-p.pace.roundTrip())
	if err := kube.RetryUntilDone(ctx, func() error { return p.awaitCanary(ctx, generation, required, settled) }); err != nil {
		return err
	}
	if !kube.Pause(ctx, time.Until(settled)) {
		return ctx.Err()
	}
	return nil
}

// awaitCanary returns an error unless one dry run shows what enforce waits for.
func (p *policy) awaitCanary(ctx context.Context, generation int64, required bool, settled time.Time) error {
	outcome, err := p.trials.Do(ctx)
	switch {
	case err != nil:
		return err
	case outcome.denied && outcome.generation >= generation:
		p.confirm(outcome.generation)
		return nil
	case outcome.denied:
		return errors.New("the API server still enforces earlier holds")
	case outcome.noCanary && !kube.Pause(ctx, time.Until(settled.Add(policyRefresh))):
		// Without a canary, a policy that is bound is taken to be in force one more refresh after it has settled.
		return ctx.Err()
	case !required:
		return nil
	case outcome.noCanary:
		return p.checkBound(ctx)
	}
	return errNotEnforced
}

// trial is the outcome of a dry-run delete of the canary.
type trial struct {
	// denied means that the policy is in force, with the holds of a generation.
	denied     bool
	generation int64
	noCanary   bool
}

func (p *policy) tryCanary(ctx context.Context) (trial, error) {
	canaries := p.clients.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	err := canaries.Delete(ctx, names.Canary, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil || apierrors.IsNotFound(err) {
		return trial{noCanary: err != nil}, nil
	}
	if generation, found := generationIn(err.Error()); found {
		return trial{denied: true, generation: generation}, nil
	}
	return trial{}, fmt.Errorf("trying the admission policy: %w", err)
}

// check returns an error unless the API server enforces the policy.
func (p *policy) check(ctx context.Context) error {
	switch outcome, err := p.tryCanary(ctx); {
	case err != nil || outcome.denied:
		return err
	case outcome.noCanary:
		return p.checkBound(ctx)
	}
	return cmp.Or(p.checkBound(ctx), errNotEnforced)
}

// checkBound returns an error unless the policy and its binding exist.
func (p *policy) checkBound(ctx context.Context) error {
	if err := p.fetch(ctx); err != nil {
		return err
	}
	_, err := p.clients.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Get(ctx, names.Product, metav1.GetOptions{})
	return err
}

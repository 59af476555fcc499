package memcluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	celgo "cel.dev/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/ptr"
)

// denial is a policy's reason to refuse a request.
type denial struct {
	message string
	reason  metav1.StatusReason
}

// lastPolicyRefresh is when this API server last picked up the policies.
func (s *Server) lastPolicyRefresh() time.Time {
	return time.Now().Add(-s.lag.PolicyPhase).Truncate(s.lag.PolicyRefresh).Add(s.lag.PolicyPhase)
}

// applyPolicies returns the first denial of a bound ValidatingAdmissionPolicy. Parameters are not supported.
func (op *operation) applyPolicies(r *review) error {
	refreshed := op.server.lastPolicyRefresh()
	for _, storedPolicy := range op.server.knownAt(policies, refreshed) {
		policy := storedPolicy.typed().(*registrationv1.ValidatingAdmissionPolicy)
		if policy.Spec.MatchConstraints == nil || len(policy.Spec.MatchConstraints.ResourceRules) == 0 || !r.matchesResources(policy.Spec.MatchConstraints) {
			continue
		}
		for _, storedBinding := range op.server.knownAt(bindings, refreshed) {
			binding := storedBinding.typed().(*registrationv1.ValidatingAdmissionPolicyBinding)
			if binding.Spec.PolicyName != policy.Name || !r.matchesResources(binding.Spec.MatchResources) {
				continue
			}
			if err := op.enforce(r, policy, binding); err != nil {
				return err
			}
		}
	}
	return nil
}

func (op *operation) enforce(r *review, policy *registrationv1.ValidatingAdmissionPolicy, binding *registrationv1.ValidatingAdmissionPolicyBinding) error {
	denied := r.validate(policy)
	if denied == nil {
		return nil
	}
	source := fmt.Sprintf("ValidatingAdmissionPolicy '%s' with binding '%s'", policy.Name, binding.Name)
	if slices.Contains(binding.Spec.ValidationActions, registrationv1.Warn) {
		op.response.Warnings = append(op.response.Warnings, "Validation failed for "+source+": "+denied.message)
	}
	if !slices.Contains(binding.Spec.ValidationActions, registrationv1.Deny) {
		return nil
	}
	var refusal *apierrors.StatusError
	errors.As(admission.NewForbidden(r, fmt.Errorf("%s denied request: %s", source, denied.message)), &refusal)
	refusal.ErrStatus.Reason = denied.reason
	if denied.reason != metav1.StatusReasonForbidden {
		refusal.ErrStatus.Code = http.StatusUnprocessableEntity
	}
	return refusal
}

func (r *review) matchesResources(match *registrationv1.MatchResources) bool {
	if match == nil {
		return true
	}
	matches := func(rule registrationv1.NamedRuleWithOperations) bool {
		return r.matchesRule(rule.RuleWithOperations, match.MatchPolicy) && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.GetName()))
	}
	isIncluded := len(match.ResourceRules) == 0 || slices.ContainsFunc(match.ResourceRules, matches)
	return isIncluded && !slices.ContainsFunc(match.ExcludeResourceRules, matches) && r.matchesSelectors(match.NamespaceSelector, match.ObjectSelector)
}

// validate returns the first validation that fails, or nil.
func (r *review) validate(policy *registrationv1.ValidatingAdmissionPolicy) *denial {
	failsClosed := ptr.Deref(policy.Spec.FailurePolicy, registrationv1.Fail) == registrationv1.Fail
	applies, err := compileConditions(policy.Spec.Variables, policy.Spec.MatchConditions).allHold(r)
	if err != nil && failsClosed {
		return &denial{message: err.Error(), reason: metav1.StatusReasonInvalid}
	}
	if !applies {
		return nil
	}
	budget := int64(celconfig.RuntimeCELCostBudget)
	for _, validation := range policy.Spec.Validations {
		value, err := compile(policy.Spec.Variables, validation.Expression, celgo.BoolType).evaluate(r, &budget)
		switch {
		case err != nil && failsClosed:
			return &denial{message: err.Error(), reason: metav1.StatusReasonInvalid}
		case err == nil && value.Value() != true:
			return &denial{message: r.messageOf(policy, validation, &budget), reason: ptr.Deref(validation.Reason, metav1.StatusReasonInvalid)}
		}
	}
	return nil
}

func (r *review) messageOf(policy *registrationv1.ValidatingAdmissionPolicy, validation registrationv1.Validation, budget *int64) string {
	var computed string
	if validation.MessageExpression != "" {
		if value, err := compile(policy.Spec.Variables, validation.MessageExpression, celgo.StringType).evaluate(r, budget); err == nil {
			computed, _ = value.Value().(string)
		}
	}
	return cmp.Or(strings.TrimSpace(computed), strings.TrimSpace(validation.Message), "failed expression: "+validation.Expression)
}

package webhook

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

const (
	// policyRefresh is how often each API server picks up edited policies, and a little more.
	policyRefresh = 1100 * time.Millisecond
	canaryPrefix  = "holds in force:"
)

// policy enforces holds where no webhook is called. It has no parameter: an API server can stop
// seeing changes to one after the policy was deleted and made again.
type policy struct {
	clients *kube.Clients
	ledger  *ledger
	// user is lifeguard's own, for whom the canary sings.
	user string
	// cache has the canary's message, which lists the holds that are written in the policy.
	cache *kube.Cache[string]
}

func newPolicy(ctx context.Context, setup Setup, shared *ledger) *policy {
	source := kube.NewSource(setup.Clients.AdmissionregistrationV1().ValidatingAdmissionPolicies(), func(p *registrationv1.ValidatingAdmissionPolicy) string {
		if len(p.Spec.Validations) == 0 {
			return ""
		}
		return p.Spec.Validations[0].Message
	})
	return &policy{clients: setup.Clients, ledger: shared, user: names.User(setup.Namespace), cache: source.Named(names.Product).Follow(ctx)}
}

// mentions reports whether a hold that has lapsed in the ledger may still be written in the policy.
func (p *policy) mentions(key string) bool {
	message, _ := p.cache.Get(names.Product)
	return strings.Contains(message, key)
}

// The chart states the first rule. The second is there only while a hold needs it.
var (
	configurationRule = namedRule([]string{registrationv1.GroupName},
		[]string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"}, registrationv1.Delete)
	farHookRule = namedRule(everything, everything, registrationv1.Create)
)

func namedRule(groups, resources []string, operation registrationv1.OperationType) registrationv1.NamedRuleWithOperations {
	return registrationv1.NamedRuleWithOperations{RuleWithOperations: rule(groups, resources, operation)}
}

// sync writes the current holds into the policy. The holds are read after the policy and the write
// has its resourceVersion, so replicas cannot undo each other.
func (p *policy) sync(ctx context.Context) (written bool, err error) {
	client := p.clients.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	written, err = kube.Edit(ctx, client, names.Product, func(live *registrationv1.ValidatingAdmissionPolicy) error {
		all, err := p.ledger.read(ctx)
		if err == nil {
			p.render(&live.Spec, all)
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("writing the admission policy: %w", err)
	}
	return written, nil
}

func (p *policy) render(spec *registrationv1.ValidatingAdmissionPolicySpec, all rulings) {
	maps.DeleteFunc(all, func(_ string, r ruling) bool { return !r.needsPolicy() })
	keys := slices.Sorted(maps.Keys(all))
	spec.MatchConstraints.ResourceRules = []registrationv1.NamedRuleWithOperations{configurationRule}
	spec.Validations = []registrationv1.Validation{forbid(
		fmt.Sprintf(`request.userInfo.username == %s && request.name == %s`, celString(p.user), celString(names.Canary)),
		strings.Join(append([]string{canaryPrefix}, keys...), " "),
	)}
	for _, key := range keys {
		hold := all[key]
		held := fmt.Sprintf(`request.operation == "DELETE" && %s == %s`, celRelease, celString(hold.Release.String()))
		if hold.FarHooks {
			spec.MatchConstraints.ResourceRules = []registrationv1.NamedRuleWithOperations{configurationRule, farHookRule}
			held += fmt.Sprintf(` || request.operation == "CREATE" && %s && %s.exists(hook, %s)`, celIsPreDeleteHook, celList(hold.Hooks), celIsThatHook)
		}
		spec.Validations = append(spec.Validations, forbid(
			fmt.Sprintf(`request.userInfo.username == %s && (%s)`, celString(hold.User), held),
			refuse(heldReason(hold)).refusal,
		))
	}
}

func forbid(condition, message string) registrationv1.Validation {
	return registrationv1.Validation{Expression: "!(" + condition + ")", Message: message, Reason: new(metav1.StatusReasonForbidden)}
}

// enforce returns once the API server enforces the hold under key, or no longer does.
func (p *policy) enforce(ctx context.Context, key string, held bool) error {
	written, err := p.sync(ctx)
	if apierrors.IsNotFound(err) && !held {
		return nil
	}
	if err != nil {
		return err
	}
	// The canary speaks for one API server. The others get the same time to catch up.
	var settled time.Time
	if written {
		settled = time.Now().Add(policyRefresh)
	}
	canaries := p.clients.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if time.Now().Before(settled) {
			return false, nil
		}
		err := canaries.Delete(ctx, names.Canary, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || apierrors.IsNotFound(err) {
			return !held, nil
		}
		return strings.Contains(err.Error(), canaryPrefix) && strings.Contains(err.Error(), key) == held, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the admission policy: %w", err)
	}
	return nil
}

package adoption

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// fenceWebhook is the fence's entry in its registration.
const fenceWebhook = "fence.crd-lifeguard.io"

// FenceAvailable reports whether a CRD may be adopted behind this registration, which may be nil.
func FenceAvailable(registration *kube.Registration) bool {
	return registration != nil && registration.DeletionTimestamp == nil && registration.Annotations[names.Retired] == ""
}

// Fenced returns the names of the fenced CRDs.
func Fenced(registration *kube.Registration) []string {
	if registration == nil {
		return nil
	}
	var covered []string
	for _, webhook := range registration.Webhooks {
		for _, rule := range webhook.Rules {
			if webhook.Name == fenceWebhook {
				covered = append(covered, rule.Resources[0]+"."+rule.APIGroups[0])
			}
		}
	}
	return covered
}

// FenceRules returns the rules that fence the named CRDs. They list every version, so that the API
// server converts nothing for the fence.
func FenceRules(crds []string) []admissionv1.RuleWithOperations {
	var rules []admissionv1.RuleWithOperations
	for _, crd := range slices.Compact(slices.Sorted(slices.Values(crds))) {
		plural, group, _ := strings.Cut(crd, ".")
		rules = append(rules, admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete},
			Rule: admissionv1.Rule{
				APIGroups: []string{group}, APIVersions: []string{"*"},
				Resources: []string{plural, plural + "/status", plural + "/scale"},
				Scope:     new(admissionv1.AllScopes),
			},
		})
	}
	return rules
}

// Unfence takes a CRD out of the fence, which refuses all writes while no server answers.
func Unfence(ctx context.Context, clients *kube.Clients, crd string) error {
	return editFence(ctx, clients, func(live *kube.Registration) {
		others := slices.DeleteFunc(Fenced(live), func(name string) bool { return name == crd })
		for i := range live.Webhooks {
			if live.Webhooks[i].Name == fenceWebhook {
				live.Webhooks[i].Rules = FenceRules(others)
			}
		}
	})
}

// editFence changes the fence's registration, if there is one.
func editFence(ctx context.Context, clients *kube.Clients, change func(*kube.Registration)) error {
	_, err := kube.Edit(ctx, clients.Registrations(), names.Fence, func(live *kube.Registration) error {
		change(live)
		return nil
	})
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the fence's registration: %w", err)
	}
	return nil
}

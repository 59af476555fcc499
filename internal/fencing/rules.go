// Package fencing reads and edits which CRDs the write fence's registration covers.
package fencing

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Webhook is the fence's entry in its registration.
const Webhook = "fence.crd-lifeguard.io"

// Registration is the fence's webhook configuration.
type Registration = admissionv1.ValidatingWebhookConfiguration

// Available reports whether a CRD may be adopted behind this registration, which may be nil.
func Available(registration *Registration) bool {
	return registration != nil && registration.DeletionTimestamp == nil && registration.Annotations[names.Retired] == ""
}

// Covered returns the names of the fenced CRDs.
func Covered(registration *Registration) []string {
	var covered []string
	for _, webhook := range registration.Webhooks {
		for _, rule := range webhook.Rules {
			if webhook.Name == Webhook {
				covered = append(covered, rule.Resources[0]+"."+rule.APIGroups[0])
			}
		}
	}
	return covered
}

// Rules returns the rules that fence the named CRDs. They list every version, so that the API
// server converts nothing for the fence.
func Rules(crds []string) []admissionv1.RuleWithOperations {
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

// Uncover takes a CRD out of the registration, in memory.
func Uncover(registration *Registration, crd string) {
	rules := Rules(slices.DeleteFunc(Covered(registration), func(name string) bool { return name == crd }))
	for i := range registration.Webhooks {
		if registration.Webhooks[i].Name == Webhook {
			registration.Webhooks[i].Rules = rules
		}
	}
}

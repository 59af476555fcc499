package registration

import (
	"bytes"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
)

// CoversObjectsOf reports whether deletes of a release's objects reach the guard.
func CoversObjectsOf(registration *kube.Registration, release model.Owner) bool {
	return anyEntry(registration, Objects, func(entry registrationv1.ValidatingWebhook) bool {
		return len(entry.MatchConditions) > 0 && strings.Contains(entry.MatchConditions[0].Expression, " "+release.String()+" ")
	})
}

// CoversResource reports whether the webhook on those deletes has a rule for a resource.
func CoversResource(registration *kube.Registration, resource schema.GroupResource) bool {
	names := func(rule registrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, resource.Group) &&
			(slices.Equal(rule.Resources, match.Everything) || slices.Contains(rule.Resources, resource.Resource))
	}
	return anyEntry(registration, Objects, func(entry registrationv1.ValidatingWebhook) bool { return slices.ContainsFunc(entry.Rules, names) })
}

// CoversHooksIn reports whether the hooks in a namespace reach the guard.
func CoversHooksIn(registration *kube.Registration, namespace string) bool {
	return slices.Contains(namespacesOf(registration, Hooks), namespace)
}

// namespacesOf returns those to which lifeguard has limited a webhook.
func namespacesOf(registration *kube.Registration, name Webhook) (namespaces []string) {
	anyEntry(registration, name, func(entry registrationv1.ValidatingWebhook) bool {
		for _, requirement := range requirementsOf(entry.NamespaceSelector) {
			if requirement.Key == corev1.LabelMetadataName && requirement.Operator == metav1.LabelSelectorOpIn {
				namespaces = requirement.Values
			}
		}
		return true
	})
	return namespaces
}

// anyEntry reports whether something holds for some chunk of a webhook. The registration may be nil.
func anyEntry(registration *kube.Registration, name Webhook, holds func(registrationv1.ValidatingWebhook) bool) bool {
	return registration != nil && slices.ContainsFunc(registration.Webhooks, func(entry registrationv1.ValidatingWebhook) bool {
		return strings.HasPrefix(entry.Name, string(name)) && holds(entry)
	})
}

// Trusts reports whether a registration has been written with a CA bundle.
func Trusts(registered *kube.Registration, bundle []byte) bool {
	for _, entry := range registered.Webhooks {
		if !bytes.Equal(entry.ClientConfig.CABundle, bundle) {
			return false
		}
	}
	return len(registered.Webhooks) > 0
}

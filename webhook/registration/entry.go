package registration

import (
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

var coreGroup = []string{""}

// newEntry makes a fail-closed webhook with every default stated, so that it compares equal to what
// the API server stores.
func newEntry(to adoption.Endpoint, name, path string, timeout time.Duration, rules ...registrationv1.RuleWithOperations) registrationv1.ValidatingWebhook {
	return registrationv1.ValidatingWebhook{
		Name: name + ".crd-lifeguard.io",
		ClientConfig: registrationv1.WebhookClientConfig{
			Service:  &registrationv1.ServiceReference{Namespace: to.Namespace, Name: names.Product, Port: &to.Port, Path: &path},
			CABundle: to.CABundle,
		},
		Rules:         rules,
		FailurePolicy: new(registrationv1.Fail),
		// Equivalent would convert objects for the webhook, and fail where conversion does.
		MatchPolicy:             new(registrationv1.Exact),
		NamespaceSelector:       &metav1.LabelSelector{},
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(timeout.Round(time.Second) / time.Second)),
		AdmissionReviewVersions: []string{"v1"},
	}
}

func oneOf(key string, values ...string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: values}
}

func noneOf(key string, values ...string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpNotIn, Values: values}
}

func selector(requirements ...metav1.LabelSelectorRequirement) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: requirements}
}

func condition(name, expression string) registrationv1.MatchCondition {
	return registrationv1.MatchCondition{Name: name, Expression: expression}
}

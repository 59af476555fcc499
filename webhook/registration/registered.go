package registration

import (
	"bytes"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// namespacesOf returns those to which lifeguard has limited a webhook.
func namespacesOf(registration *kube.Registration, name Webhook) []string {
	for _, entry := range registration.Webhooks {
		for _, requirement := range requirementsOf(entry.NamespaceSelector) {
			if strings.HasPrefix(entry.Name, string(name)) && requirement.Key == corev1.LabelMetadataName && requirement.Operator == metav1.LabelSelectorOpIn {
				return requirement.Values
			}
		}
	}
	return nil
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

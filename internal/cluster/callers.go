package cluster

import (
	"context"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

var (
	apiServiceKind     = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	apiServiceResource = schema.GroupVersionResource{Group: apiServiceKind.Group, Version: "v1", Resource: "apiservices"}
)

// Callers lists the webhook configurations and the APIServices. On an error it returns those that it could.
func (r Reader) Callers(ctx context.Context) ([]model.Caller, error) {
	return kube.ListAll(ctx, callerSources(r.Clients))
}

func callerSources(clients *kube.Clients) []kube.Source[model.Caller] {
	admission := clients.AdmissionregistrationV1()
	return []kube.Source[model.Caller]{
		kube.NewSource(clients.Dynamic.Resource(apiServiceResource), func(live *unstructured.Unstructured) model.Caller {
			namespace, _, _ := unstructured.NestedString(live.Object, "spec", "service", "namespace")
			name, _, _ := unstructured.NestedString(live.Object, "spec", "service", "name")
			return model.Caller{Node: owner.NodeOf(apiServiceKind, live), Services: []types.NamespacedName{{Namespace: namespace, Name: name}}}
		}),
		kube.NewSource(admission.MutatingWebhookConfigurations(), func(live *registrationv1.MutatingWebhookConfiguration) model.Caller {
			caller := newConfiguration("MutatingWebhookConfiguration", live)
			for _, webhook := range live.Webhooks {
				addWebhook(&caller, webhook.ClientConfig, webhook.FailurePolicy, webhook.Rules)
			}
			return caller
		}),
		kube.NewSource(admission.ValidatingWebhookConfigurations(), func(live *registrationv1.ValidatingWebhookConfiguration) model.Caller {
			caller := newConfiguration("ValidatingWebhookConfiguration", live)
			for _, webhook := range live.Webhooks {
				addWebhook(&caller, webhook.ClientConfig, webhook.FailurePolicy, webhook.Rules)
			}
			return caller
		}),
	}
}

func newConfiguration(kind string, live metav1.Object) model.Caller {
	return model.Caller{Node: owner.NodeOf(schema.GroupKind{Group: registrationv1.GroupName, Kind: kind}, live)}
}

func addWebhook(caller *model.Caller, to registrationv1.WebhookClientConfig, policy *registrationv1.FailurePolicyType, rules []registrationv1.RuleWithOperations) {
	if to.Service == nil {
		return
	}
	service := types.NamespacedName{Namespace: to.Service.Namespace, Name: to.Service.Name}
	if !slices.Contains(caller.Services, service) {
		caller.Services = append(caller.Services, service)
	}
	if len(rules) > 0 && ptr.Deref(policy, registrationv1.Fail) == registrationv1.Fail && !slices.Contains(caller.FailsClosedOn, service) {
		caller.FailsClosedOn = append(caller.FailsClosedOn, service)
	}
}

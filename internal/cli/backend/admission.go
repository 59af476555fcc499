package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Configuration is a validating or mutating webhook configuration.
type Configuration struct {
	Resource schema.GroupVersionResource
	Object   *objects.Object
	// Webhooks has the fields that both kinds share.
	Webhooks []Webhook
}

// Webhook is one entry of a Configuration.
type Webhook struct{ admissionv1.ValidatingWebhook }

// Ref is the configuration as kubectl names it.
func (c Configuration) Ref() string {
	return strings.ToLower(c.Object.GetKind()) + "/" + c.Object.GetName()
}

// Configurations lists both kinds live.
func Configurations(ctx context.Context, clients *kube.Clients) ([]Configuration, error) {
	var all []Configuration
	for _, plural := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		resource := admissionv1.SchemeGroupVersion.WithResource(plural)
		listed, err := kube.NewSource(clients.Dynamic.Resource(resource), kube.Whole[*objects.Object]).List(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", plural, err)
		}
		for _, object := range listed {
			var shared admissionv1.ValidatingWebhookConfiguration
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &shared); err != nil {
				return nil, fmt.Errorf("reading %s: %w", object.GetName(), err)
			}
			configuration := Configuration{Resource: resource, Object: object}
			for _, webhook := range shared.Webhooks {
				configuration.Webhooks = append(configuration.Webhooks, Webhook{webhook})
			}
			all = append(all, configuration)
		}
	}
	return all, nil
}

// Service is the Service that the webhook calls, if it is ever called through one.
func (w Webhook) Service() (types.NamespacedName, bool) {
	if service := w.ClientConfig.Service; service != nil && len(w.Rules) > 0 {
		return types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, true
	}
	return types.NamespacedName{}, false
}

// FailsClosed reports whether a failed call refuses the request.
func (w Webhook) FailsClosed() bool {
	return ptr.Deref(w.FailurePolicy, admissionv1.Fail) == admissionv1.Fail
}

// Blocks reports whether the webhook, when dead, refuses updates or deletes of a CRD's objects.
// It does not use the API server's own matcher, which would link all of CEL into the plugin.
func (w Webhook) Blocks(crd *model.CRD) bool {
	has := func(list []string, values ...string) bool {
		return slices.ContainsFunc(list, func(item string) bool { return item == "*" || slices.Contains(values, item) })
	}
	wrongScope := admissionv1.NamespacedScope
	if crd.Namespaced {
		wrongScope = admissionv1.ClusterScope
	}
	return w.FailsClosed() && slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return has(rule.APIGroups, crd.Group) && has(rule.APIVersions, crd.Served...) && has(rule.Resources, crd.Plural, "*/*", crd.Plural+"/*") &&
			ptr.Deref(rule.Scope, "") != wrongScope && slices.ContainsFunc(rule.Operations, func(op admissionv1.OperationType) bool {
			return op == admissionv1.OperationAll || op == admissionv1.Update || op == admissionv1.Delete
		})
	})
}

// Selects reports whether the webhook's selectors match an object. Its namespace is nil if it has none.
func (w Webhook) Selects(object, namespace metav1.Object) bool {
	matches := func(selector *metav1.LabelSelector, target metav1.Object) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		return selector == nil || target == nil || err == nil && parsed.Matches(labels.Set(target.GetLabels()))
	}
	return matches(w.ObjectSelector, object) && matches(w.NamespaceSelector, namespace)
}

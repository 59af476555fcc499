package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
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

// Blocks reports whether the webhook, when dead, refuses one of some operations on the objects of a kind.
// It does not use the API server's own matcher, which would link all of CEL into the plugin.
func (w Webhook) Blocks(kind *model.CRD, operations ...admissionv1.OperationType) bool {
	return w.blocks(kind, []string{kind.Plural, "*", "*/*", kind.Plural + "/*"}, operations)
}

// BlocksFinishingNamespaces reports whether it refuses the last step in the deletion of a Namespace.
func (w Webhook) BlocksFinishingNamespaces() bool {
	namespaces := model.BuiltIn(corev1.SchemeGroupVersion.WithResource("namespaces"), model.NamespaceKind.Kind, false)
	return w.blocks(namespaces, []string{"namespaces/finalize", "namespaces/*", "*/finalize", "*/*"}, []admissionv1.OperationType{admissionv1.Update})
}

func (w Webhook) blocks(kind *model.CRD, resources []string, operations []admissionv1.OperationType) bool {
	wrongScope := admissionv1.NamespacedScope
	if kind.Namespaced {
		wrongScope = admissionv1.ClusterScope
	}
	return w.FailsClosed() && slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
		version := sets.New(rule.APIVersions...).HasAny(append([]string{"*"}, kind.Served...)...)
		return version && sets.New(rule.APIGroups...).HasAny("*", kind.Group) && sets.New(rule.Resources...).HasAny(resources...) &&
			ptr.Deref(rule.Scope, "") != wrongScope && sets.New(rule.Operations...).HasAny(append(operations, admissionv1.OperationAll)...)
	})
}

// DeadConfiguration is a webhook configuration, and some of its webhooks that have nothing left behind them.
type DeadConfiguration struct {
	Configuration
	Dead []string
}

// SilentWebhooks finds those among the wanted webhooks that do not answer: the dead ones, and the names of those that are
// merely down. Removing one of the latter could switch off a policy. It leaves out lifeguard's own, which match by
// conditions that are not evaluated here.
func SilentWebhooks(ctx context.Context, clients *kube.Clients, wanted func(Webhook) bool) (dead []DeadConfiguration, down []string, err error) {
	configurations, err := Configurations(ctx, clients)
	if err != nil {
		return nil, nil, err
	}
	health := map[types.NamespacedName]Health{}
	for _, configuration := range configurations {
		found := DeadConfiguration{Configuration: configuration}
		for _, webhook := range configuration.Webhooks {
			service, named := webhook.Service()
			if !named || service.Name == names.Product || !wanted(webhook) {
				continue
			}
			if health[service] == 0 {
				if health[service], err = Inspect(ctx, clients, service); err != nil {
					return nil, nil, err
				}
			}
			if health[service].Dead() {
				found.Dead = append(found.Dead, webhook.Name)
			} else if health[service] != Up {
				down = append(down, webhook.Name)
			}
		}
		if len(found.Dead) > 0 {
			dead = append(dead, found)
		}
	}
	return dead, down, nil
}

// Selects reports whether the webhook's selectors match an object. Its namespace is nil if it has none, and a nil
// object stands for any.
func (w Webhook) Selects(object, namespace metav1.Object) bool {
	matches := func(selector *metav1.LabelSelector, target metav1.Object) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		return selector == nil || target == nil || err == nil && parsed.Matches(labels.Set(target.GetLabels()))
	}
	return matches(w.ObjectSelector, object) && matches(w.NamespaceSelector, namespace)
}

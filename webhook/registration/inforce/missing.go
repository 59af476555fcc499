package inforce

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// chartObject is an object of lifeguard's chart that the server cannot make again.
type chartObject struct {
	kind       schema.GroupVersionKind
	name       string
	namespaced bool
	// optional means that the chart has it only with some values. The configuration then names its kind.
	optional bool
}

var monitoring = schema.GroupVersion{Group: "monitoring.coreos.com", Version: "v1"}

var chartObjects = []chartObject{
	{kind: corev1.SchemeGroupVersion.WithKind("ServiceAccount"), name: names.Product, namespaced: true},
	{kind: corev1.SchemeGroupVersion.WithKind("Service"), name: names.Product, namespaced: true},
	{kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), name: names.Product, namespaced: true},
	{kind: rbacv1.SchemeGroupVersion.WithKind("Role"), name: names.Product, namespaced: true},
	{kind: rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), name: names.Product, namespaced: true},
	{kind: rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), name: names.Product},
	{kind: rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), name: names.Product},
	{kind: registrationv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"), name: names.Product},
	{kind: registrationv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"), name: names.Fence},
	{kind: registrationv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"), name: names.Canary},
	{kind: registrationv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"), name: names.Product},
	{kind: flowcontrolv1.SchemeGroupVersion.WithKind("FlowSchema"), name: names.Product, optional: true},
	{kind: flowcontrolv1.SchemeGroupVersion.WithKind("PriorityLevelConfiguration"), name: names.Product, optional: true},
	{kind: policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"), name: names.Product, namespaced: true, optional: true},
	{kind: networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"), name: names.Product, namespaced: true, optional: true},
	{kind: monitoring.WithKind("ServiceMonitor"), name: names.Product, namespaced: true, optional: true},
	{kind: monitoring.WithKind("PrometheusRule"), name: names.Product, namespaced: true, optional: true},
}

// Missing returns the objects of the chart that are gone, also beside an error for those that are unobserved.
func Missing(ctx context.Context, clients *kube.Clients, namespace string) ([]model.ObjectRef, error) {
	var missing []model.ObjectRef
	configuration, err := clients.CoreV1().ConfigMaps(namespace).Get(ctx, names.Product, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading lifeguard's configuration: %w", err)
	}
	if err != nil {
		missing = append(missing, model.ObjectRef{GroupKind: model.ConfigMapKind, Namespace: namespace, Name: names.Product})
	}
	rendered := strings.Fields(configuration.Annotations[names.OptionalKinds])
	expected := slices.DeleteFunc(slices.Clone(chartObjects), func(object chartObject) bool {
		return object.optional && !slices.Contains(rendered, object.kind.Kind)
	})
	failures := make([]error, len(expected))
	kube.InParallel(len(expected), func(i int) {
		ref := expected[i].in(namespace)
		resource := ref.GuessResource().WithVersion(expected[i].kind.Version)
		_, failures[i] = clients.Metadata.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	})
	for i, failure := range failures {
		if apierrors.IsNotFound(failure) {
			missing = append(missing, expected[i].in(namespace))
			failures[i] = nil
		}
	}
	return missing, cmp.Or(failures...)
}

func (o chartObject) in(namespace string) model.ObjectRef {
	ref := model.ObjectRef{GroupKind: o.kind.GroupKind(), Name: o.name}
	if o.namespaced {
		ref.Namespace = namespace
	}
	return ref
}

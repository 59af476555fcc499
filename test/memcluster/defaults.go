package memcluster

import (
	"cmp"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// setDefaults fills in those of kube-apiserver's defaults that lifeguard reads.
func setDefaults(typed runtime.Object) {
	switch object := typed.(type) {
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&object.ObjectMeta, corev1.LabelMetadataName, object.Name)
		object.Status.Phase = cmp.Or(object.Status.Phase, corev1.NamespaceActive)
	case *corev1.Secret:
		defaultSecret(object)
	case *corev1.Service:
		object.Spec.Type = cmp.Or(object.Spec.Type, corev1.ServiceTypeClusterIP)
	case *appsv1.Deployment:
		object.Spec.Replicas = cmp.Or(object.Spec.Replicas, new(int32(1)))
	case *appsv1.StatefulSet:
		object.Spec.Replicas = cmp.Or(object.Spec.Replicas, new(int32(1)))
	case *apiextensionsv1.CustomResourceDefinition:
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(object)
	case *registrationv1.ValidatingWebhookConfiguration:
		for i := range object.Webhooks {
			defaultWebhook(&object.Webhooks[i])
		}
	}
}

func defaultSecret(secret *corev1.Secret) {
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	for key, value := range secret.StringData {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

func defaultWebhook(webhook *registrationv1.ValidatingWebhook) {
	webhook.FailurePolicy = cmp.Or(webhook.FailurePolicy, new(registrationv1.Fail))
	webhook.MatchPolicy = cmp.Or(webhook.MatchPolicy, new(registrationv1.Equivalent))
	webhook.TimeoutSeconds = cmp.Or(webhook.TimeoutSeconds, new(int32(10)))
	webhook.NamespaceSelector = cmp.Or(webhook.NamespaceSelector, &metav1.LabelSelector{})
	webhook.ObjectSelector = cmp.Or(webhook.ObjectSelector, &metav1.LabelSelector{})
	for i := range webhook.Rules {
		webhook.Rules[i].Scope = cmp.Or(webhook.Rules[i].Scope, new(registrationv1.AllScopes))
	}
}

// validate applies those of kube-apiserver's checks that lifeguard's own writes could fail.
func validate(object *record) field.ErrorList {
	if !scheme.Recognizes(object.GroupVersionKind()) {
		return nil
	}
	switch typed := object.typed().(type) {
	case *corev1.Secret:
		return validateSize(typed.Data)
	case *corev1.ConfigMap:
		return slices.Concat(validateSize(typed.Data), validateSize(typed.BinaryData))
	case *registrationv1.ValidatingAdmissionPolicy:
		return compilePolicy(typed).problems()
	case *registrationv1.ValidatingWebhookConfiguration:
		var problems field.ErrorList
		for _, webhook := range typed.Webhooks {
			problems = append(problems, compileConditions(nil, webhook.MatchConditions).problems()...)
		}
		return problems
	}
	return nil
}

func validateSize[V string | []byte](data map[string]V) field.ErrorList {
	size := 0
	for _, value := range data {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return field.ErrorList{field.TooLong(field.NewPath("data"), "", corev1.MaxSecretSize)}
	}
	return nil
}

package inforce

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Webhook is the name of the guard's webhook that sees the dry run.
const Webhook = "probe"

// Timeout is how long the API server waits for a replica's answer.
const Timeout = 5 * time.Second

// answerPrefix starts the warning that holds an Answer. A warning arrives even if another webhook refuses
// the dry run.
const answerPrefix = names.Product + " answers: "

// Warning is the answer as a replica sends it.
func (a Answer) Warning() string {
	encoded, _ := json.Marshal(a) // Strings always encode.
	return answerPrefix + string(encoded)
}

// IsProbe reports whether a webhook is the one that sees the dry run.
func IsProbe(entry registrationv1.ValidatingWebhook) bool {
	return strings.HasPrefix(entry.Name, Webhook+".")
}

// HasRules reports whether the guard's registration has more than the probe.
func HasRules(registration *kube.Registration) bool {
	return slices.ContainsFunc(registration.Webhooks, func(entry registrationv1.ValidatingWebhook) bool { return !IsProbe(entry) })
}

// Observe sends the dry run to the lifeguard in a namespace. It takes the right to patch its holds.
func Observe(ctx context.Context, clients *kube.Clients, namespace string) Observation {
	ctx, cancel := context.WithTimeout(ctx, 2*Timeout)
	defer cancel()
	result := clients.CoreV1().RESTClient().Patch(types.MergePatchType).Namespace(namespace).Resource("configmaps").Name(names.Holds).
		Param("dryRun", metav1.DryRunAll).Body([]byte(`{"metadata":{"labels":{"` + names.Probe + `":"true"}}}`)).Do(ctx)
	for _, warning := range result.Warnings() {
		var answer Answer
		if encoded, found := strings.CutPrefix(warning.Text, answerPrefix); found && json.Unmarshal([]byte(encoded), &answer) == nil {
			return observed(answer)
		}
	}
	registration, err := clients.Registrations().Get(ctx, names.Product, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = clients.CoreV1().ConfigMaps(namespace).Get(ctx, names.Product, metav1.GetOptions{})
		return withoutRegistration(namespace, kube.Existence(err))
	case err != nil:
		return not(NotObserved, "reading its registration: "+kube.Cause(err))
	}
	return withoutAnswer(namespace, registration, result.Error())
}

func not(cause Cause, reason string) Observation { return observed(Answer{}.Not(cause, reason)) }

func withoutRegistration(namespace string, configuration model.Fact) Observation {
	if configuration.State == model.Absent {
		return not(NotInstalled, "lifeguard is not installed in namespace "+namespace)
	}
	return not(SwitchedOff, "it is switched off, as ValidatingWebhookConfiguration "+names.Product+" is gone")
}

// withoutAnswer explains a dry run that no replica answered. failure is its error, if it had one.
func withoutAnswer(namespace string, registration *kube.Registration, failure error) Observation {
	callFailure, called := failedCall(failure)
	switch {
	case len(registration.Webhooks) == 0:
		return not(NoRules, "its registration has no rules, as no replica has written any")
	case homeOf(registration) != namespace:
		return not(NotObserved, "lifeguard is in namespace "+homeOf(registration)+"; give that as --lifeguard-namespace")
	// This is the API server's text for a 404, which a replica gives to a path that it does not know.
	case called && !strings.Contains(callFailure, "could not find the requested resource"):
		unreachable := not(Unreachable, "the API server cannot reach lifeguard's pods: "+callFailure)
		unreachable.FailsClosed = slices.ContainsFunc(registration.Webhooks, func(entry registrationv1.ValidatingWebhook) bool {
			return !IsProbe(entry) && ptr.Deref(entry.FailurePolicy, registrationv1.Fail) == registrationv1.Fail
		})
		return unreachable
	case apierrors.IsNotFound(failure):
		return not(Impaired, "ConfigMap "+text.Name(namespace, names.Holds)+" is gone, and no replica has made it again")
	case !HasRules(registration):
		return not(NoRules, "its registration has no rules, as no call has reached a replica yet")
	case failure != nil && !called:
		return not(NotObserved, "the dry run failed: "+kube.Cause(failure))
	}
	return not(Outdated, "its registration sends the dry run to no replica of this release")
}

func homeOf(registration *kube.Registration) string {
	return ptr.Deref(registration.Webhooks[0].ClientConfig.Service, registrationv1.ServiceReference{}).Namespace
}

// callFailure finds the cause in the API server's error for a call of the probe. It has no reason code.
var callFailure = regexp.MustCompile(`failed calling webhook "` + Webhook + `\.crd-lifeguard\.io": (?:failed to call webhook: )?(?:Post "[^"]*": )?(.*)`)

func failedCall(err error) (cause string, found bool) {
	if err == nil {
		return "", false
	}
	parts := callFailure.FindStringSubmatch(err.Error())
	if parts == nil {
		return "", false
	}
	return parts[1], true
}

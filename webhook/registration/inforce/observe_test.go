package inforce

import (
	"errors"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func registered(webhooks ...string) *kube.Registration {
	registration := &kube.Registration{}
	for _, name := range webhooks {
		entry := registrationv1.ValidatingWebhook{Name: name + ".crd-lifeguard.io"}
		entry.ClientConfig.Service = &registrationv1.ServiceReference{Namespace: "home"}
		if name == "upgrades" {
			entry.FailurePolicy = new(registrationv1.Ignore)
		}
		registration.Webhooks = append(registration.Webhooks, entry)
	}
	return registration
}

func TestADryRunWithoutAnAnswerIsNeverInForce(t *testing.T) {
	calling := func(cause string) error {
		return apierrors.NewInternalError(errors.New(`failed calling webhook "probe.crd-lifeguard.io": failed to call webhook: ` + cause))
	}
	refused := calling(`Post "https://crd-lifeguard.home.svc:443/guard/secret-uid/probe?timeout=5s": dial tcp: connection refused`)
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "configmaps"}, "holds", errors.New("no"))
	whole := registered("crds", Webhook)
	for name, tc := range map[string]struct {
		registration *kube.Registration
		failure      error
		want         Cause
		failsClosed  bool
	}{
		"as the chart ships it":           {registered(), forbidden, NoRules, false},
		"only the probe, unreached":       {registered(Webhook), refused, Unreachable, false},
		"only the probe, unobserved":      {registered(Webhook), forbidden, NoRules, false},
		"an outage":                       {whole, refused, Unreachable, true},
		"an outage in warn mode":          {registered("upgrades", Webhook), refused, Unreachable, false},
		"a replica of an earlier release": {whole, calling("the server could not find the requested resource"), Outdated, false},
		"its registration":                {registered("crds"), nil, Outdated, false},
		"no right to try":                 {whole, forbidden, NotObserved, false},
		"no holds":                        {whole, apierrors.NewNotFound(schema.GroupResource{}, "holds"), Impaired, false},
	} {
		got := withoutAnswer("home", tc.registration, tc.failure)
		if got.Cause != tc.want || got.FailsClosed != tc.failsClosed || got.State == model.Present || strings.Contains(got.Reason, "secret-uid") {
			t.Errorf("%s: got %+v, want %s", name, got, tc.want)
		}
	}
}

func TestAnAnswerFitsAWarning(t *testing.T) {
	warning := Answer{Mode: config.Enforce}.Not(Outdated, strings.Repeat("a <long>\nreason ", 1000)).Warning()
	if len(warning) > 2000 || text.Line(warning) != warning {
		t.Errorf("the API server would cut or drop %q", warning)
	}
}

package memcluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// call is one webhook's part in a review.
type call struct {
	webhook registrationv1.ValidatingWebhook
	answer  *admissionv1.AdmissionResponse
	err     error
}

// callWebhooks calls the validating webhooks that match, all at once, and waits for each.
func (op *operation) callWebhooks(ctx context.Context, r *review) error {
	var calls []*call
	for _, stored := range op.server.knownAt(registrations, time.Now()) {
		for _, webhook := range stored.typed().(*registrationv1.ValidatingWebhookConfiguration).Webhooks {
			matches, err := r.matchesWebhook(webhook)
			if err != nil && *webhook.FailurePolicy == registrationv1.Fail {
				return apierrors.NewForbidden(op.resource(), op.Name, err)
			}
			if matches {
				calls = append(calls, &call{webhook: webhook})
			}
		}
	}
	var running sync.WaitGroup
	for _, c := range calls {
		running.Go(func() { c.answer, c.err = op.server.cluster.callWebhook(ctx, c.webhook, r) })
	}
	running.Wait()
	var refusal error
	for _, c := range calls {
		refusal = cmp.Or(refusal, op.takeAnswer(c))
	}
	return refusal
}

func (r *review) matchesWebhook(webhook registrationv1.ValidatingWebhook) (bool, error) {
	hasRule := slices.ContainsFunc(webhook.Rules, func(rule registrationv1.RuleWithOperations) bool { return r.matchesRule(rule, webhook.MatchPolicy) })
	if !hasRule || !r.matchesSelectors(webhook.NamespaceSelector, webhook.ObjectSelector) {
		return false, nil
	}
	return compileConditions(nil, webhook.MatchConditions).allHold(r)
}

// takeAnswer notes a call's warnings, and returns its refusal in kube-apiserver's words.
func (op *operation) takeAnswer(c *call) error {
	if c.err != nil {
		failure := fmt.Errorf("failed calling webhook %q: failed to call webhook: %w", c.webhook.Name, c.err)
		op.response.FailedCalls = append(op.response.FailedCalls, failure)
		if *c.webhook.FailurePolicy == registrationv1.Ignore {
			return nil
		}
		return apierrors.NewInternalError(failure)
	}
	for _, warning := range c.answer.Warnings {
		if !slices.Contains(op.response.Warnings, warning) {
			op.response.Warnings = append(op.response.Warnings, warning)
		}
	}
	if c.answer.Allowed {
		return nil
	}
	status := ptr.Deref(c.answer.Result, metav1.Status{})
	status.Status = metav1.StatusFailure
	status.Code = max(status.Code, http.StatusBadRequest)
	status.Message = fmt.Sprintf("admission webhook %q denied the request: %s", c.webhook.Name, status.Message)
	return &apierrors.StatusError{ErrStatus: status}
}

func (c *Cluster) callWebhook(ctx context.Context, webhook registrationv1.ValidatingWebhook, r *review) (*admissionv1.AdmissionResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*webhook.TimeoutSeconds)*time.Second)
	defer cancel()
	request := *r.request
	request.UID = c.store.newUID()
	request.Object.Object, request.OldObject.Object = r.GetObject(), r.GetOldObject()
	sent := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: &request}

	service := ptr.Deref(webhook.ClientConfig.Service, registrationv1.ServiceReference{})
	deadline, _ := ctx.Deadline()
	address := fmt.Sprintf("https://%s.%s.svc:%d%s?timeout=%.0fs",
		service.Name, service.Namespace, ptr.Deref(service.Port, 443), ptr.Deref(service.Path, "/"), math.Ceil(time.Until(deadline).Seconds()))
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(mustEncode(sent)))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	recorded, err := c.deliver(types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, post)
	if err != nil {
		return nil, fmt.Errorf("Post %q: %w", address, err) //nolint:staticcheck // The text is that of net/http.
	}
	if recorded.Code != http.StatusOK {
		return nil, apierrors.NewGenericServerResponse(recorded.Code, "", r.GetResource().GroupResource(), "", recorded.Body.String(), 0, true)
	}
	var answered admissionv1.AdmissionReview
	if err := json.Unmarshal(recorded.Body.Bytes(), &answered); err != nil || answered.Response == nil || answered.Response.UID != request.UID {
		return nil, fmt.Errorf("received invalid webhook response: %s", recorded.Body)
	}
	return answered.Response, nil
}

// deliver hands a call to a Service's handler. The handler goes on by itself if the caller gives up.
func (c *Cluster) deliver(service types.NamespacedName, post *http.Request) (*httptest.ResponseRecorder, error) {
	c.mu.Lock()
	handler := c.services[service]
	c.mu.Unlock()
	if handler == nil {
		return nil, errors.New("connect: connection refused")
	}
	recorder := httptest.NewRecorder()
	dropped := make(chan bool, 1)
	go func() {
		defer func() {
			cause := recover()
			if err, _ := cause.(error); cause != nil && !errors.Is(err, http.ErrAbortHandler) {
				c.t.Errorf("the webhook at %s panicked: %v\n%s", post.URL, cause, debug.Stack())
			}
			dropped <- cause != nil
		}()
		handler.ServeHTTP(recorder, post)
	}()
	select {
	case <-post.Context().Done():
		return nil, post.Context().Err()
	case wasDropped := <-dropped:
		if wasDropped {
			return nil, errors.New("EOF")
		}
		return recorder, post.Context().Err()
	}
}

package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const (
	bypassFlag = "bypass-webhook"
	// bypassCondition names the match condition that exempts the rescued objects from a webhook.
	bypassCondition = "crd-lifeguard.io/rescue"
	// mostBypassed keeps that condition below the API server's limit of 100,000 characters.
	mostBypassed = 2000
)

// planBypass says which webhooks are bypassed, and names those that are down and will refuse the rescue's writes. Such a
// webhook is never removed, since its operator would come back without it.
func (r *rescue) planBypass(ctx context.Context, down []string) error {
	if len(r.bypassed) > 0 {
		if _, err := r.configurationsToBypass(ctx); err != nil {
			return err
		}
		r.plan("Exempt just these objects from webhook %s, until the rescue ends.", text.And(r.bypassed))
	}
	down = slices.DeleteFunc(slices.Clone(down), func(name string) bool { return slices.Contains(r.bypassed, name) })
	if len(down) > 0 {
		r.advise("", "Webhook "+text.And(down)+" is down but not gone, so it stays, and may refuse these writes. To exempt just these objects from it meanwhile",
			r.commandWith("--"+bypassFlag+"="+strings.Join(down, ",")))
	}
	return nil
}

func (r *rescue) configurationsToBypass(ctx context.Context) ([]backend.Configuration, error) {
	all, err := backend.Configurations(ctx, r.clients)
	if err != nil {
		return nil, err
	}
	has := func(name string) func(backend.Configuration) bool {
		return func(c backend.Configuration) bool {
			return slices.ContainsFunc(c.Webhooks, func(webhook backend.Webhook) bool { return webhook.Name == name })
		}
	}
	for _, name := range r.bypassed {
		if !slices.ContainsFunc(all, has(name)) || strings.HasSuffix(name, ".crd-lifeguard.io") {
			return nil, fmt.Errorf("--%s names %s, which is no admission webhook of another program", bypassFlag, name)
		}
	}
	return slices.DeleteFunc(all, func(c backend.Configuration) bool {
		return !slices.ContainsFunc(r.bypassed, func(name string) bool { return has(name)(c) })
	}), nil
}

// bypass exempts some objects from the named webhooks. Call end afterwards, also after an error.
func (r *rescue) bypass(ctx context.Context, exempt []target) (end func(), err error) {
	var changed []backend.Configuration
	end = func() {
		for _, c := range changed {
			if err := r.setExemption(context.WithoutCancel(ctx), c, ""); kube.IgnoreNotFound(err) != nil {
				r.record(c.Ref(), fmt.Errorf("its match condition %s, which exempts only the rescued objects, is still there: %w", bypassCondition, err))
			}
		}
	}
	if len(r.bypassed) == 0 {
		return end, nil
	}
	if len(exempt) > mostBypassed {
		return end, fmt.Errorf("--%s takes at most %d objects, with what they own; name fewer, or give -n", bypassFlag, mostBypassed)
	}
	uids := make([]string, len(exempt))
	for i, t := range exempt {
		uids[i] = strconv.Quote(string(t.saved.GetUID()))
	}
	// A condition that fails refuses the request. A create has no old object, and that of a deletecollection may lack a UID.
	expression := "oldObject == null || !has(oldObject.metadata.uid) || !(oldObject.metadata.uid in [" + strings.Join(uids, ",") + "])"
	configurations, err := r.configurationsToBypass(ctx)
	for _, c := range configurations {
		changed = append(changed, c)
		if err := r.setExemption(ctx, c, expression); err != nil {
			return end, fmt.Errorf("exempting the objects in %s: %w", c.Ref(), err)
		}
	}
	return end, err
}

// setExemption gives the named webhooks of a configuration the rescue's match condition, or takes that out for "".
func (r *rescue) setExemption(ctx context.Context, c backend.Configuration, expression string) error {
	client := r.clients.Dynamic.Resource(c.Resource)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := client.Get(ctx, c.Object.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		webhooks, _, _ := unstructured.NestedSlice(live.Object, "webhooks")
		for _, item := range webhooks {
			webhook, _ := item.(map[string]any)
			if name, _ := webhook["name"].(string); slices.Contains(r.bypassed, name) {
				setCondition(webhook, expression)
			}
		}
		live.Object["webhooks"] = webhooks
		_, err = client.Update(ctx, live, metav1.UpdateOptions{})
		return err
	})
}

func setCondition(webhook map[string]any, expression string) {
	const field = "matchConditions"
	conditions, _ := webhook[field].([]any)
	conditions = slices.DeleteFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["name"] == bypassCondition
	})
	if expression != "" {
		conditions = append(conditions, map[string]any{"name": bypassCondition, "expression": expression})
	}
	webhook[field] = conditions
	if len(conditions) == 0 {
		delete(webhook, field)
	}
}

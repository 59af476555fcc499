package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// blocker is a webhook configuration, and those of its webhooks that are dead and in the way.
type blocker struct {
	backend.Configuration
	dead []string
}

// deadWebhooks returns those in the way of the targets. It leaves out any that is merely down, because
// removing one could switch off a policy.
func (r *rescue) deadWebhooks(ctx context.Context, targets []target) ([]blocker, error) {
	configurations, err := backend.Configurations(ctx, r.clients)
	if err != nil {
		return nil, err
	}
	var blockers []blocker
	for _, configuration := range configurations {
		found := blocker{Configuration: configuration}
		for _, webhook := range configuration.Webhooks {
			service, named := webhook.Service()
			// Lifeguard's guard matches only Helm's objects, by conditions that are not evaluated here.
			if !named || service.Name == names.Product || !r.inTheWay(webhook, targets) {
				continue
			}
			health, err := backend.Inspect(ctx, r.clients, service)
			if err != nil {
				return nil, err
			}
			if health.Dead() {
				found.dead = append(found.dead, webhook.Name)
			}
		}
		if len(found.dead) > 0 {
			blockers = append(blockers, found)
		}
	}
	return blockers, nil
}

// inTheWay reports whether a webhook, when dead, refuses a write to some target.
func (r *rescue) inTheWay(hook backend.Webhook, targets []target) bool {
	return hook.Blocks(r.crd) && slices.ContainsFunc(targets, func(t target) bool {
		if namespace := r.namespaces[t.saved.GetNamespace()]; namespace != nil {
			return hook.Selects(t.saved, namespace)
		}
		return hook.Selects(t.saved, nil)
	})
}

// backUpWebhooks saves the configurations in a file of their own, so that restoring the objects does not bring these back.
func (r *rescue) backUpWebhooks(ctx context.Context, blockers []blocker) error {
	all := make([]*objects.Object, len(blockers))
	for i, b := range blockers {
		all[i] = b.Object
	}
	return r.backUp(ctx, "webhooks", all)
}

func (r *rescue) removeWebhooks(ctx context.Context, blockers []blocker) {
	for _, b := range blockers {
		r.record(b.Ref(), r.removeWebhook(ctx, b))
	}
}

func (r *rescue) removeWebhook(ctx context.Context, b blocker) error {
	for _, webhook := range b.Webhooks {
		if service, _ := webhook.Service(); slices.Contains(b.dead, webhook.Name) {
			if health, err := backend.Inspect(ctx, r.clients, service); err != nil || !health.Dead() {
				return errors.Join(err, errors.New("its Service is no longer seen to be gone"))
			}
		}
	}
	// Both writes carry the saved resourceVersion.
	client := r.clients.Dynamic.Resource(b.Resource)
	if len(b.dead) == len(b.Webhooks) {
		return client.Delete(ctx, b.Object.GetName(), exactly(b.Object))
	}
	webhooks, _, _ := unstructured.NestedSlice(b.Object.Object, "webhooks")
	b.Object.Object["webhooks"] = slices.DeleteFunc(webhooks, func(item any) bool {
		webhook, _ := item.(map[string]any)
		name, _ := webhook["name"].(string)
		return slices.Contains(b.dead, name)
	})
	_, err := client.Update(ctx, b.Object, metav1.UpdateOptions{})
	return err
}

// whileWebhooksLinger retries for the moment in which an API server still calls a removed webhook.
func whileWebhooksLinger(write func() error) error {
	return retry.OnError(wait.Backoff{Steps: 5, Duration: 50 * time.Millisecond, Factor: 2}, func(err error) bool {
		return strings.Contains(err.Error(), "failed calling webhook")
	}, write)
}

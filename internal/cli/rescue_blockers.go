package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// isInTheWay reports whether a webhook, when dead, refuses a write to some target, or keeps Kubernetes from
// emptying a Namespace.
func (r *rescue) isInTheWay(hook backend.Webhook) bool {
	selects := func(object metav1.Object) bool {
		if namespace := r.namespaces[object.GetNamespace()]; namespace != nil {
			return hook.Selects(object, namespace)
		}
		return hook.Selects(object, nil)
	}
	for _, kind := range r.kinds {
		if hook.Blocks(kind.crd, registrationv1.Update, registrationv1.Delete) && slices.ContainsFunc(kind.targets, func(t target) bool { return selects(t.saved.Open()) }) {
			return true
		}
	}
	for _, contents := range r.sweep.contents {
		if hook.Blocks(contents.kind, registrationv1.Delete) && slices.ContainsFunc(contents.objects, selects) {
			return true
		}
	}
	return hook.BlocksFinishingNamespaces() && slices.ContainsFunc(r.sweep.namespaces, func(name string) bool {
		return hook.Selects(r.namespaces[name], r.namespaces[name])
	})
}

// backUpBlockers saves the webhook configurations and APIServices in a file of their own, so that restoring the
// objects does not bring these back.
func (r *rescue) backUpBlockers(ctx context.Context, blockers []backend.DeadConfiguration) error {
	var all []*objects.Object
	for _, b := range blockers {
		all = append(all, b.Object)
	}
	for _, api := range r.sweep.deadAPIs {
		all = append(all, api.Object)
	}
	var saved []*objects.Shelved
	for _, object := range all {
		packed, err := objects.Pack(object)
		if err != nil {
			return err
		}
		saved = append(saved, r.shelf.Add(packed))
	}
	if err := r.backUp(ctx, "webhooks", saved); err != nil || len(saved) == 0 {
		return err
	}
	file := r.outcome.Backups[len(r.outcome.Backups)-1]
	r.advise("", "If their operator comes back, create those that were deleted again", text.Command("kubectl", "lifeguard", "restore", "-f", file))
	return nil
}

// removeBlockers takes the webhooks first, since one may refuse the deletion of an APIService.
func (r *rescue) removeBlockers(ctx context.Context, blockers []backend.DeadConfiguration) {
	for _, b := range blockers {
		r.record(b.Ref(), r.removeWebhooks(ctx, b))
	}
	for _, api := range r.sweep.deadAPIs {
		err := r.requireDead(ctx, api.Service)
		if err == nil {
			// The API server keeps writing its status, so only the UID can be required.
			options := exactly(api.Object)
			options.Preconditions.ResourceVersion = nil
			err = whileWebhooksLinger(func() error {
				return r.clients.Dynamic.Resource(backend.APIServiceResource).Delete(ctx, api.Name, options)
			})
		}
		r.record("apiservice/"+api.Name, kube.IgnoreNotFound(err))
	}
}

func (r *rescue) requireDead(ctx context.Context, service types.NamespacedName) error {
	if health, err := backend.Inspect(ctx, r.clients, service); err != nil || !health.Dead() {
		return errors.Join(err, errors.New("its Service is no longer seen to be gone"))
	}
	return nil
}

func (r *rescue) removeWebhooks(ctx context.Context, b backend.DeadConfiguration) error {
	for _, webhook := range b.Webhooks {
		if service, _ := webhook.Service(); slices.Contains(b.Dead, webhook.Name) {
			if err := r.requireDead(ctx, service); err != nil {
				return err
			}
		}
	}
	// Both writes carry the saved resourceVersion.
	client := r.clients.Dynamic.Resource(b.Resource)
	if len(b.Dead) == len(b.Webhooks) {
		return client.Delete(ctx, b.Object.GetName(), exactly(b.Object))
	}
	webhooks, _, _ := unstructured.NestedSlice(b.Object.Object, "webhooks")
	b.Object.Object["webhooks"] = slices.DeleteFunc(webhooks, func(item any) bool {
		webhook, _ := item.(map[string]any)
		name, _ := webhook["name"].(string)
		return slices.Contains(b.Dead, name)
	})
	_, err := client.Update(ctx, b.Object, metav1.UpdateOptions{})
	return cmp.Or(err, error(released("it keeps its other webhooks")))
}

// whileWebhooksLinger retries for the moment in which an API server still calls a removed webhook.
func whileWebhooksLinger(write func() error) error {
	return retry.OnError(wait.Backoff{Steps: 5, Duration: 50 * time.Millisecond, Factor: 2}, func(err error) bool {
		return strings.Contains(err.Error(), "failed calling webhook")
	}, write)
}

package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/doctor"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// namespacePatience is how long a rescue waits for Kubernetes to finish a Namespace. That tries again each minute.
const namespacePatience = 75 * time.Second

func (r *rescue) sweepNamespace(ctx context.Context, name string) error {
	r.sweep.namespaces = []string{name}
	if err := r.findSpecFinalizers(ctx, name); err != nil {
		return err
	}
	if err := r.sweepKinds(ctx, name); err != nil || len(r.namespaces[name].Finalizers) == 0 {
		return err
	}
	// Its own finalizers come last, since their controller may wait for it to be empty.
	return r.addKind(namespaceKind().Described(), []string{name}, "").prepare(ctx)
}

// findSpecFinalizers takes only those that the user has named. Kubernetes' own stays, so no content is stranded.
func (r *rescue) findSpecFinalizers(ctx context.Context, name string) error {
	if len(r.request.Named) == 0 {
		return nil
	}
	packed, err := objects.Client{Clients: r.clients}.Get(ctx, namespaceKind().Resource, metav1.NamespaceNone, name)
	var namespace corev1.Namespace
	if err == nil {
		err = json.Unmarshal(packed.JSON(), &namespace)
	}
	if err != nil {
		return fmt.Errorf("reading Namespace %s: %w", name, err)
	}
	r.sweep.named = r.shelf.Add(packed)
	r.sweep.inSpec = slices.DeleteFunc(model.SpecFinalizers(&namespace), func(finalizer string) bool { return !slices.Contains(r.request.Named, finalizer) })
	return nil
}

func (r *rescue) removeSpecFinalizers(ctx context.Context) {
	if len(r.sweep.inSpec) == 0 {
		return
	}
	namespaces := r.clients.CoreV1().Namespaces()
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := namespaces.Get(ctx, r.sweep.named.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if live.UID != r.sweep.named.GetUID() {
			return skip("it was replaced")
		}
		live.Spec.Finalizers = slices.DeleteFunc(live.Spec.Finalizers, func(name corev1.FinalizerName) bool { return slices.Contains(r.sweep.inSpec, string(name)) })
		return whileWebhooksLinger(func() error {
			_, err := namespaces.Finalize(ctx, live, metav1.UpdateOptions{})
			return err
		})
	})
	r.record("the spec of "+ref(r.sweep.named), kube.IgnoreNotFound(err))
}

// awaitNamespace waits until the Namespace is gone, or says what Kubernetes still waits for.
func (r *rescue) awaitNamespace(ctx context.Context) error {
	name := r.sweep.namespaces[0]
	var live *corev1.Namespace
	isGone := false
	patience := namespacePatience
	if !r.outcome.Applied {
		patience = time.Second
	}
	task := progress.Start(ctx, "Waiting for Kubernetes to finish namespace "+name, 0)
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(context.Context) (over bool, err error) {
		live, err = r.clients.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		isGone = apierrors.IsNotFound(err)
		return isGone || len(model.SpecFinalizers(live)) > 0, kube.IgnoreNotFound(err)
	})
	task.End()
	switch {
	case isGone:
		gone := sets.New[string]()
		for _, kind := range r.kinds {
			for _, t := range kind.targets {
				gone.Insert(ref(t.saved))
			}
		}
		r.settle(gone)
		r.say("Namespace %s is gone.", name)
		return nil
	case err != nil && (!wait.Interrupted(err) || ctx.Err() != nil):
		return err
	}
	r.say("Namespace %s is still there.", name)
	for _, message := range doctor.NamespaceConditions(live) {
		r.wrap("", "  ", "  ", message)
	}
	if inSpec := model.SpecFinalizers(live); len(inSpec) > 0 {
		r.advise("", "Its spec has finalizer "+text.And(inSpec)+". If the controller of that is gone for good",
			r.commandWith("--"+holders.FinalizerFlag+"="+strings.Join(inSpec, ",")))
		return exitProblem
	}
	r.advise("", "Kubernetes tries again by itself. If that does not help, see", "kubectl lifeguard doctor")
	return exitProblem
}

package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
)

// tieToNamespace makes lifeguard's Namespace the owner of its cluster-scoped admission objects, so
// that they cannot outlive it and fail closed for ever.
func (g *Guard) tieToNamespace(ctx context.Context, _ string) (time.Duration, error) {
	isTied := func(registration *kube.Registration) bool {
		return len(registration.OwnerReferences) > 0 != argocd.Manages(registration)
	}
	if !slices.ContainsFunc(slices.Concat(g.Inventory.Guard.All(), g.Inventory.Fence.All()), func(r *kube.Registration) bool { return !isTied(r) }) {
		return 0, nil
	}
	namespace, err := g.Clients.CoreV1().Namespaces().Get(ctx, g.Namespace, metav1.GetOptions{})
	if err != nil {
		return 0, fmt.Errorf("reading lifeguard's Namespace: %w", err)
	}
	reference := metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}
	admission := g.Clients.AdmissionregistrationV1()
	err = errors.Join(
		setOwner(ctx, g.Clients.Registrations(), names.Canary, reference),
		setOwner[*registrationv1.ValidatingAdmissionPolicy](ctx, admission.ValidatingAdmissionPolicies(), names.Product, reference),
		setOwner[*registrationv1.ValidatingAdmissionPolicyBinding](ctx, admission.ValidatingAdmissionPolicyBindings(), names.Product, reference),
	)
	if err != nil {
		return 0, err
	}
	// These two come last, because their owners mark the job as done.
	return 0, errors.Join(setOwner(ctx, g.Clients.Registrations(), names.Fence, reference), setOwner(ctx, g.Clients.Registrations(), names.Product, reference))
}

// setOwner gives an object of Argo CD's none. That never deletes an object with an owner, so it would be
// left behind when lifeguard's Application goes.
func setOwner[O kube.Object](ctx context.Context, client kube.Editable[O], name string, reference metav1.OwnerReference) error {
	_, err := kube.Edit(ctx, client, name, func(live O) error {
		if argocd.Manages(live) {
			live.SetOwnerReferences(nil)
		} else if len(live.GetOwnerReferences()) == 0 {
			live.SetOwnerReferences([]metav1.OwnerReference{reference})
		}
		return nil
	})
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting the owner of %s: %w", name, err)
	}
	return nil
}

// Package handback returns adopted CRDs to their owners from the CRDs' own annotations, with no help
// from a running server.
package handback

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/fencing"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
)

// Pending reports whether a CRD has anything of lifeguard's on it.
func Pending(crd *crds.CRD) bool { return crd.Adoption != nil || crd.Damage != nil || crd.Owned }

// Unfence takes a CRD out of the fence, which refuses all writes while no server answers.
func Unfence(ctx context.Context, clients *kube.Clients, crd string) error {
	return editFence(ctx, clients, func(live *fencing.Registration) { fencing.Uncover(live, crd) })
}

func editFence(ctx context.Context, clients *kube.Clients, change func(*fencing.Registration)) error {
	_, err := kube.Edit(ctx, clients.AdmissionregistrationV1().ValidatingWebhookConfigurations(), names.Fence, func(live *fencing.Registration) error {
		change(live)
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing the fence's registration: %w", err)
	}
	return nil
}

// Retire prepares lifeguard's removal: it switches the guard off, stops adoption, hands every CRD
// back and removes the fence. It can be repeated.
func Retire(ctx context.Context, clients *kube.Clients) error {
	admission := clients.AdmissionregistrationV1()
	err := errors.Join(
		gone(admission.ValidatingWebhookConfigurations().Delete(ctx, names.Product, metav1.DeleteOptions{})),
		gone(admission.ValidatingAdmissionPolicyBindings().Delete(ctx, names.Product, metav1.DeleteOptions{})),
		editFence(ctx, clients, func(live *fencing.Registration) {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, names.Retired, "true")
		}),
	)
	// The second round catches an adoption that had already passed the fence. The fence goes only once
	// no replica converts any more.
	for _, pause := range []time.Duration{time.Second, stanza.FencedAfterHandBack} {
		if err = errors.Join(err, everything(ctx, clients)); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return gone(admission.ValidatingWebhookConfigurations().Delete(ctx, names.Fence, metav1.DeleteOptions{}))
}

func everything(ctx context.Context, clients *kube.Clients) error {
	// By metadata: the hook has seconds, and whole CRDs can be hundreds of megabytes.
	touched, err := kube.NewSource(clients.Metadata.Resource(crds.Resource), func(crd *metav1.PartialObjectMetadata) string {
		if metav1.HasAnnotation(crd.ObjectMeta, names.Adoption) || kube.HasOurManagedFields(crd) {
			return crd.Name
		}
		return ""
	}).Paged(100).List(ctx)
	for _, name := range slices.DeleteFunc(touched, func(name string) bool { return name == "" }) {
		err = errors.Join(err, gone(stanza.HandBack(ctx, clients.CRDs, name)))
	}
	return err
}

func gone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

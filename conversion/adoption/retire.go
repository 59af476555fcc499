package adoption

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Retire prepares lifeguard's removal: it switches the guard off, stops adoption, hands every CRD
// back and removes the fence. It can be repeated.
func Retire(ctx context.Context, clients *kube.Clients) error {
	admission := clients.AdmissionregistrationV1()
	err := errors.Join(
		kube.IgnoreNotFound(admission.ValidatingWebhookConfigurations().Delete(ctx, names.Product, metav1.DeleteOptions{})),
		kube.IgnoreNotFound(admission.ValidatingAdmissionPolicyBindings().Delete(ctx, names.Product, metav1.DeleteOptions{})),
		kube.IgnoreNotFound(admission.ValidatingAdmissionPolicies().Delete(ctx, names.Product, metav1.DeleteOptions{})),
		kube.IgnoreNotFound(admission.ValidatingWebhookConfigurations().Delete(ctx, names.Canary, metav1.DeleteOptions{})),
		editFence(ctx, clients, func(live *kube.Registration) {
			metav1.SetMetaDataAnnotation(&live.ObjectMeta, names.Retired, "true")
		}),
	)
	// The second round catches an adoption that had already passed the fence. The fence goes only once
	// no replica converts any more.
	for _, pause := range []time.Duration{time.Second, orphan.FencedAfterHandBack} {
		err = errors.Join(err, handBackAll(ctx, clients))
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return kube.IgnoreNotFound(admission.ValidatingWebhookConfigurations().Delete(ctx, names.Fence, metav1.DeleteOptions{}))
}

func handBackAll(ctx context.Context, clients *kube.Clients) error {
	// By metadata: the hook has seconds, and whole CRDs can be hundreds of megabytes.
	touched, err := kube.NewSource(clients.Metadata.Resource(kube.CRDResource), func(crd *metav1.PartialObjectMetadata) string {
		if metav1.HasAnnotation(crd.ObjectMeta, names.Adoption) || kube.HasOurManagedFields(crd) {
			return crd.Name
		}
		return ""
	}).Paged(100).List(ctx)
	for _, name := range slices.DeleteFunc(touched, func(name string) bool { return name == "" }) {
		err = errors.Join(err, kube.IgnoreNotFound(HandBack(ctx, clients.CRDs, name)))
	}
	return err
}

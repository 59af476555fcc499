package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// serviceSource is the Services of a namespace, or of all.
func serviceSource(clients *kube.Clients, namespace string) kube.Source[model.Service] {
	return kube.NewSource(clients.CoreV1().Services(namespace), func(service *corev1.Service) model.Service {
		return model.Service{NamespacedName: nameOf(service), Ties: owner.TiesOf(model.ServiceKind, service), Selector: service.Spec.Selector}
	})
}

// Services lists those of a namespace, or of all for "".
func (r Reader) Services(ctx context.Context, namespace string) ([]model.Service, error) {
	return serviceSource(r.Clients, namespace).List(ctx)
}

// Service says whether a Service exists.
func (r Reader) Service(ctx context.Context, name types.NamespacedName) model.Fact {
	_, err := r.Clients.CoreV1().Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	return kube.Existence(err)
}

// ConversionService says whether the Service of a CRD's operator exists. Behind a URL there is none to
// look at.
func (r Reader) ConversionService(ctx context.Context, crd *model.CRD) model.Fact {
	name, found := crd.Service()
	if !found {
		return model.Fact{State: model.Unobserved, Reason: "conversions go to no Service"}
	}
	return r.Service(ctx, name)
}

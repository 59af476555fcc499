package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// TieToChart gives an owner to an object that the server makes in its namespace, unless it has that one. It
// is lifeguard's ServiceAccount, which goes with the chart whatever removes that.
func TieToChart(ctx context.Context, clients *Clients, namespace string, object metav1.Object) error {
	if IsTiedToChart(object) {
		return nil
	}
	account, err := clients.CoreV1().ServiceAccounts(namespace).Get(ctx, names.Product, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading lifeguard's ServiceAccount: %w", err)
	}
	if account.DeletionTimestamp != nil {
		return errors.New("lifeguard's ServiceAccount is being deleted")
	}
	object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: model.ServiceAccountKind.Kind, Name: account.Name, UID: account.UID}})
	return nil
}

// IsTiedToChart reports whether an object has that owner.
func IsTiedToChart(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return model.KindOf(owner) == model.ServiceAccountKind
	})
}

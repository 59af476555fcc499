package server

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// Retire switches the guard off and hands every CRD back. It is the chart's pre-delete hook.
func Retire(ctx context.Context, connection *rest.Config) error {
	clients, err := kube.Connect(connection)
	if err != nil {
		return err
	}
	return adoption.Retire(ctx, clients)
}

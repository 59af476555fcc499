package cluster

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Config returns the configuration of the lifeguard in a namespace, or the default one if there is none.
func (r Reader) Config(ctx context.Context, namespace string) (*config.Config, error) {
	file, err := r.Clients.CoreV1().ConfigMaps(namespace).Get(ctx, names.Product, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return config.Default(), nil
	}
	var cfg *config.Config
	if err == nil {
		cfg, err = config.Read(strings.NewReader(file.Data[config.Key]))
	}
	if err != nil {
		return nil, fmt.Errorf("reading lifeguard's configuration: %w", err)
	}
	return cfg, nil
}

// Package kube is lifeguard's access to the API server: clients, paged live reads, and caches that
// keep only a summary of each object.
package kube

import (
	"fmt"
	"net/http"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-api/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// CRDResource is the API resource of CRDs themselves.
var CRDResource = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// Registration is a webhook configuration of lifeguard's own.
type Registration = registrationv1.ValidatingWebhookConfiguration

// Update marks a write as lifeguard's.
var Update = metav1.UpdateOptions{FieldManager: names.Product}

// Clients are the typed, dynamic and metadata clients. They share one connection pool.
type Clients struct {
	*kubernetes.Clientset
	CRDs     apiextensions.CustomResourceDefinitionInterface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	json     rest.Interface
}

// Connect builds the clients. It sends no request.
func Connect(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	// A verdict has a deadline. Parallel and the API server's own fairness bound the load instead.
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return meteredTransport{next} })
	pool, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("building the API client: %w", err)
	}
	clients := &Clients{}
	clients.Dynamic, err = dynamic.NewForConfigAndClient(config, pool)
	if err != nil {
		return nil, err
	}
	clients.json, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), pool)
	if err != nil {
		return nil, err
	}
	clients.Metadata, err = metadata.NewForConfigAndClient(config, pool)
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	clients.Clientset, err = kubernetes.NewForConfigAndClient(config, pool)
	if err != nil {
		return nil, err
	}
	extensions, err := apiextensions.NewForConfigAndClient(config, pool)
	if err != nil {
		return nil, err
	}
	clients.CRDs = extensions.CustomResourceDefinitions()
	return clients, nil
}

// Registrations is the client for validating webhook configurations.
func (c *Clients) Registrations() Editable[*Registration] {
	return c.AdmissionregistrationV1().ValidatingWebhookConfigurations()
}

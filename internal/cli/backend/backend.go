// Package backend finds out why the Service behind a webhook does not answer.
package backend

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Health is the state of a Service.
type Health int

// A Missing or Deserted Service will not answer again by itself. A Down or Stopped one may.
const (
	// Up means that it has a ready endpoint, or is an ExternalName.
	Up Health = iota + 1
	// Down means that it has pods, and none is ready.
	Down
	// Stopped means that it selects no pod, but a workload that is scaled to 0 or cannot make one.
	Stopped
	// Deserted means that it has no endpoints, and selects neither a pod nor a workload.
	Deserted
	Missing
)

// Dead reports whether nothing is left behind the Service.
func (h Health) Dead() bool { return h == Deserted || h == Missing }

// Inspect reads a Service, its endpoints, its pods and their workloads live.
func Inspect(ctx context.Context, clients *kube.Clients, name types.NamespacedName) (Health, error) {
	service, err := clients.CoreV1().Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return Missing, nil
	case err != nil:
		return 0, fmt.Errorf("reading Service %s: %w", name, err)
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return Up, nil
	}
	ready, err := kube.NewSource(clients.DiscoveryV1().EndpointSlices(name.Namespace), func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	}).Labelled(labels.Set{discoveryv1.LabelServiceName: name.Name}.String()).List(ctx)
	switch {
	case err != nil:
		return 0, fmt.Errorf("listing the endpoints of %s: %w", name, err)
	case slices.Contains(ready, true):
		return Up, nil
	case len(service.Spec.Selector) == 0:
		// Something outside the cluster keeps its endpoints, and may be back.
		return Down, nil
	}
	pods, err := clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(name.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: labels.Set(service.Spec.Selector).String()})
	switch {
	case err != nil:
		return 0, fmt.Errorf("listing the pods of %s: %w", name, err)
	case len(pods.Items) > 0:
		return Down, nil
	}
	return inspectWorkloads(ctx, clients, model.Service{NamespacedName: name, Selector: service.Spec.Selector})
}

// inspectWorkloads is the health of a Service that selects no pod.
func inspectWorkloads(ctx context.Context, clients *kube.Clients, service model.Service) (Health, error) {
	workloads, err := cluster.Reader{Clients: clients}.Workloads(ctx, service.Namespace)
	switch {
	case err != nil:
		return 0, fmt.Errorf("listing the workloads of %s: %w", service.NamespacedName, err)
	case slices.ContainsFunc(workloads, service.Selects):
		return Stopped, nil
	}
	return Deserted, nil
}

// BundleFault says what is wrong with a CA bundle, or returns "". An empty one means the system's roots.
func BundleFault(bundle []byte, now time.Time) string {
	if len(bundle) == 0 {
		return ""
	}
	fault := "has a CA bundle that holds no certificate"
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			if now.Before(certificate.NotAfter) {
				return ""
			}
			fault = "has a CA that expired on " + certificate.NotAfter.UTC().Format(time.DateOnly)
		}
	}
	return fault
}

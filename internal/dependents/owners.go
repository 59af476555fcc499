package dependents

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// Service is a Service and the release that owns it.
type Service struct {
	types.NamespacedName
	Release release.ID
}

// ServiceSource is the Services of a namespace, or of all.
func ServiceSource(clients *kube.Clients, namespace string) kube.Source[Service] {
	client := clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace(namespace)
	return kube.NewSource(client, func(s *metav1.PartialObjectMetadata) Service {
		return Service{NamespacedName: types.NamespacedName{Namespace: s.Namespace, Name: s.Name}, Release: release.Of(s)}
	})
}

// ByRelease groups live objects into the removal of each release that owns some.
func ByRelease(services []Service, workloads []rights.Workload) Removals {
	removals := Removals{}
	for _, service := range services {
		removals.Of(service.Release).Services.Insert(service.NamespacedName)
	}
	for _, workload := range workloads {
		removal := removals.Of(workload.Release)
		removal.Workloads = append(removal.Workloads, workload)
	}
	delete(removals, release.ID{})
	return removals
}

// Removals holds one removal per release.
type Removals map[release.ID]*Removal

// Of returns a release's removal, which starts empty.
func (r Removals) Of(id release.ID) *Removal {
	if r[id] == nil {
		r[id] = NewRemoval(id)
	}
	return r[id]
}

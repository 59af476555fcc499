package cluster

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Kind is a kind of object, and how to read it.
type Kind struct {
	schema.GroupKind
	Resource   schema.GroupVersionResource
	Namespaced bool
	// CRD is nil for a kind of Kubernetes itself, or of an aggregated API.
	CRD *model.CRD
}

// Described is the kind's CRD, or a description like one.
func (k Kind) Described() *model.CRD {
	if k.CRD != nil {
		return k.CRD
	}
	return model.BuiltIn(k.Resource, k.Kind, k.Namespaced)
}

// customKinds are the kinds of those CRDs that can be read. The garbage collector sees no others.
func customKinds(all []*model.CRD) []Kind {
	var kinds []Kind
	for _, crd := range all {
		if crd.Established && len(crd.Served) > 0 {
			kinds = append(kinds, Kind{GroupKind: crd.GroupKind(), Resource: crd.Readable(), Namespaced: crd.Namespaced, CRD: crd})
		}
	}
	return kinds
}

// collectedKinds are those kinds of a discovery document that the garbage collector can delete.
func collectedKinds(list *metav1.APIResourceList) []Kind {
	version := schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion()
	var kinds []Kind
	for _, resource := range list.APIResources {
		collected := slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete") && resource.Kind != "Event"
		if collected && !strings.Contains(resource.Name, "/") {
			kinds = append(kinds, Kind{
				GroupKind: version.WithKind(resource.Kind).GroupKind(), Resource: version.WithResource(resource.Name), Namespaced: resource.Namespaced,
			})
		}
	}
	return kinds
}

// each visits the metadata of the kind's objects in the given namespaces, and maybe in others. It may
// visit an object twice, and says in which version it read it. A kind that is gone has no objects.
func (k Kind) each(ctx context.Context, r Reader, namespaces sets.Set[string], visit func(schema.GroupVersionResource, *metav1.PartialObjectMetadata)) error {
	namespace := metav1.NamespaceAll
	if k.Namespaced && len(namespaces) == 1 {
		namespace = namespaces.UnsortedList()[0]
	}
	list := func(resource schema.GroupVersionResource) error {
		return r.Clients.MetadataOf(resource, namespace).Paged(2000).Each(ctx, func(object *metav1.PartialObjectMetadata) { visit(resource, object) })
	}
	if k.CRD == nil {
		return kube.IgnoreNotFound(list(k.Resource))
	}
	return r.asServed(ctx, k.CRD, func(crd *model.CRD) error { return kube.InAnyVersion(crd, list) })
}

package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// Parts reads those of the listed objects whose deletion can harm custom resources. It leaves out what
// is gone. all are the cluster's CRDs.
func (r Reader) Parts(ctx context.Context, listed []model.ObjectRef, all []*model.CRD) ([]model.Part, error) {
	reader := partReader{clients: r.Clients, crds: map[string]*model.CRD{}, converters: sets.New[types.NamespacedName]()}
	for _, crd := range all {
		reader.crds[crd.Name] = crd
		if service, found := crd.Service(); found {
			reader.converters.Insert(service)
		}
	}
	found := make([]*model.Part, len(listed))
	failures := make([]error, len(listed))
	kube.InParallel(len(listed), func(i int) {
		found[i], failures[i] = reader.read(ctx, listed[i])
	})
	var parts []model.Part
	for i, part := range found {
		if kube.IgnoreNotFound(failures[i]) != nil {
			return nil, fmt.Errorf("reading a %s of the release: %w", listed[i].Kind, failures[i])
		}
		if part != nil {
			parts = append(parts, *part)
		}
	}
	return parts, nil
}

type partReader struct {
	clients *kube.Clients
	crds    map[string]*model.CRD
	// converters are the Services to which some CRD sends its conversions.
	converters sets.Set[types.NamespacedName]
}

// read returns nil for an object that is gone, or whose deletion harms nothing.
func (r partReader) read(ctx context.Context, ref model.ObjectRef) (*model.Part, error) {
	switch {
	case ref.GroupKind == model.CRDKind && r.crds[ref.Name] != nil:
		return new(r.crds[ref.Name].Part()), nil
	case ref.GroupKind == model.NamespaceKind:
		return r.readNamespace(ctx, ref.Name)
	case ref.GroupKind == model.ServiceKind && r.converters.Has(ref.NamespacedName()):
		return readPart(ctx, serviceSource(r.clients, ref.Namespace).Named(ref.Name))
	case slices.Contains(workloadKinds, ref.GroupKind):
		source := workloadSources(r.clients, ref.Namespace)[slices.Index(workloadKinds, ref.GroupKind)]
		return readPart(ctx, source.Named(ref.Name))
	}
	return nil, nil
}

func (r partReader) readNamespace(ctx context.Context, name string) (*model.Part, error) {
	live, err := r.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return &model.Part{ObjectRef: model.ObjectRef{GroupKind: model.NamespaceKind, Name: name}, Owner: owner.Of(live), UID: live.UID}, nil
}

// readPart reads the one object of a source, if it is there.
func readPart[T interface{ Part() model.Part }](ctx context.Context, source kube.Source[T]) (*model.Part, error) {
	found, err := source.List(ctx)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return new(found[0].Part()), nil
}

package cluster

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// nodeSource is the objects of a kind, as nodes.
func nodeSource(clients *kube.Clients, kind schema.GroupKind, resource schema.GroupVersionResource) kube.Source[model.Node] {
	return kube.NewSource(clients.Metadata.Resource(resource), func(object *metav1.PartialObjectMetadata) model.Node {
		return owner.NodeOf(kind, object)
	})
}

var namespaceResource = corev1.SchemeGroupVersion.WithResource("namespaces")

func namespaceSource(clients *kube.Clients) kube.Source[model.Node] {
	return nodeSource(clients, model.NamespaceKind, namespaceResource)
}

// IsGoing reports whether a Namespace is seen to be Terminating or gone.
func (r Reader) IsGoing(ctx context.Context, namespace string) bool {
	found, err := namespaceSource(r.Clients).Named(namespace).List(ctx)
	return err == nil && (len(found) == 0 || found[0].Deleting)
}

// NamespacesOutside returns those that a label selector does not select.
func (r Reader) NamespacesOutside(ctx context.Context, selector string) (sets.Set[string], error) {
	outside := sets.New[string]()
	selects, err := labels.Parse(selector)
	if err != nil || selects.Empty() {
		return outside, err
	}
	err = r.Clients.MetadataOf(namespaceResource, metav1.NamespaceAll).Each(ctx, func(namespace *metav1.PartialObjectMetadata) {
		if !selects.Matches(labels.Set(namespace.Labels)) {
			outside.Insert(namespace.Name)
		}
	})
	return outside, whileListing("Namespaces", err)
}

// Cluster reads all that a removal is weighed against, beside the given CRDs and workloads.
func (r Reader) Cluster(ctx context.Context, crds func() ([]*model.CRD, error), workloads func() ([]model.Workload, error), cfg *config.Config) (impact.Cluster, error) {
	found := impact.Cluster{Config: cfg, Finalizers: impact.Finalizers{Unread: true}}
	var listing errgroup.Group
	listing.Go(func() (err error) {
		found.CRDs, err = crds()
		return err
	})
	listing.Go(func() (err error) {
		found.RBAC, err = r.RBAC(ctx)
		found.Rights = operator.NewRights(found.RBAC)
		return err
	})
	listing.Go(func() (err error) {
		found.Namespaces, err = namespaceSource(r.Clients).List(ctx)
		return whileListing("Namespaces", err)
	})
	listing.Go(func() (err error) {
		found.Services, err = r.Services(ctx, metav1.NamespaceAll)
		return whileListing("Services", err)
	})
	listing.Go(func() (err error) {
		found.Workloads, err = workloads()
		return whileListing("workloads", err)
	})
	err := listing.Wait()
	return found, err
}

func whileListing(what string, err error) error {
	if err != nil {
		return fmt.Errorf("listing %s: %w", what, err)
	}
	return nil
}

// Nodes lists the objects of a CRD that may be owners. The fact is present unless they are unobserved.
func (r Reader) Nodes(ctx context.Context, crd *model.CRD) ([]model.Node, model.Fact) {
	var nodes []model.Node
	err := kube.InAnyVersion(crd, func(resource schema.GroupVersionResource) (err error) {
		nodes, err = nodeSource(r.Clients, crd.GroupKind(), resource).List(ctx)
		return err
	})
	if err != nil && !isCRDGone(ctx, r.Clients, crd.Name) {
		// Anyone may be told this, and the API server's message can name an object.
		return nil, kube.Unobserved(errors.New("listing the owners of kind " + crd.Kind + ": " + kube.PublicCause(err)))
	}
	return nodes, model.Fact{State: model.Present}
}

// Installers reads whole the installers of a name. Without a namespace there can be several.
func (r Reader) Installers(ctx context.Context, ref model.ObjectRef) ([]model.Installer, error) {
	crd, err := r.CRD(ctx, ref.GuessResource().String())
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	return r.InstallersOf(ctx, crd, ref)
}

// InstallersOf is Installers for a caller that has their CRD.
func (r Reader) InstallersOf(ctx context.Context, crd *model.CRD, ref model.ObjectRef) ([]model.Installer, error) {
	if crd == nil {
		return nil, nil
	}
	client := r.Clients.Dynamic.Resource(crd.Readable()).Namespace(ref.Namespace)
	listed, err := kube.NewSource(client, kube.Whole[*unstructured.Unstructured]).Named(ref.Name).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref.Title(), err)
	}
	var installers []model.Installer
	for _, object := range listed {
		installer, err := owner.Installer(object)
		if err != nil {
			return nil, err
		}
		installers = append(installers, installer)
	}
	return installers, nil
}

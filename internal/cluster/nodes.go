package cluster

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// nodeSource is the objects of a kind in a namespace, or in all for "", as nodes.
func nodeSource(clients *kube.Clients, kind schema.GroupKind, resource schema.GroupVersionResource, namespace string) kube.Source[model.Node] {
	return kube.NewSource(clients.Metadata.Resource(resource).Namespace(namespace), func(object *metav1.PartialObjectMetadata) model.Node {
		return owner.NodeOf(kind, object)
	})
}

var namespaceResource = corev1.SchemeGroupVersion.WithResource("namespaces")

func namespaceSource(clients *kube.Clients) kube.Source[model.Node] {
	return nodeSource(clients, model.NamespaceKind, namespaceResource, metav1.NamespaceAll)
}

// namespaces come from a watch that runs, or else from a list.
func (r Reader) namespaces(ctx context.Context) ([]model.Node, error) {
	if r.namespaceCache != nil && r.namespaceCache.Synced() && r.namespaceCache.Failure() == nil {
		return r.namespaceCache.All(), nil
	}
	listed, err := namespaceSource(r.Clients).List(ctx)
	return listed, whileListing("Namespaces", err)
}

// Node reads one object by its name. kinds gives the resource of a custom kind. A kind that is gone has no objects.
func (r Reader) Node(ctx context.Context, ref model.ObjectRef, kinds model.Kinds) (model.Node, model.Fact) {
	var found []model.Node
	var err error
	switch crd := kinds[ref.GroupKind]; {
	case ref.GroupKind == model.SecretKind:
		err = errors.New("lifeguard reads no Secrets")
	case ref.IsWorkload():
		found, err = r.namedWorkloads(ctx, ref)
	case crd != nil:
		found, err = nodeSource(r.Clients, ref.GroupKind, crd.Readable(), ref.Namespace).Named(ref.Name).List(ctx)
	default:
		found, err = nodeSource(r.Clients, ref.GroupKind, ref.GuessResource().WithVersion("v1"), ref.Namespace).Named(ref.Name).List(ctx)
	}
	switch {
	case apierrors.IsNotFound(err) && (kinds[ref.GroupKind] == nil || isCRDGone(ctx, r.Clients, kinds[ref.GroupKind].Name)):
		return model.Node{}, model.NotFound()
	case err != nil:
		return model.Node{}, kube.Unobserved(fmt.Errorf("reading a %s: %w", ref.Kind, err))
	case len(found) == 0:
		return model.Node{}, model.NotFound()
	}
	return found[0], model.Fact{State: model.Present}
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
		nodes, err = nodeSource(r.Clients, crd.GroupKind(), resource, metav1.NamespaceAll).List(ctx)
		return err
	})
	if err != nil && !isCRDGone(ctx, r.Clients, crd.Name) {
		return nil, ownersUnobserved(crd, err)
	}
	return nodes, model.Fact{State: model.Present}
}

// ownersUnobserved leaves the API server's message out, since anyone may be told the reason and that can name an object.
func ownersUnobserved(crd *model.CRD, err error) model.Fact {
	fact := kube.Unobserved(err)
	fact.Reason = "listing the owners of kind " + crd.Kind + ": " + fact.PublicReason
	fact.PublicReason = fact.Reason
	return fact
}

// Installers reads whole the installers of a name. Without a namespace there can be several.
func (r Reader) Installers(ctx context.Context, ref model.ObjectRef) ([]model.Installer, error) {
	name := ref.GuessResource().String()
	if r.Cache != nil {
		if cached, found := r.Cache.Get(name); found {
			return r.InstallersOf(ctx, cached, ref)
		}
	}
	crd, err := r.CRD(ctx, name)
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

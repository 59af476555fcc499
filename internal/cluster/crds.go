package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// addOnLabels are how GKE and AKS mark what they manage.
var addOnLabels = []string{"addonmanager.kubernetes.io/mode", "kubernetes.azure.com/managedby"}

// Summarise reduces a CRD to what decisions need of it.
func Summarise(full *apiextensionsv1.CustomResourceDefinition) *model.CRD {
	crd := &model.CRD{
		Name:                full.Name,
		UID:                 full.UID,
		ResourceVersion:     full.ResourceVersion,
		Group:               full.Spec.Group,
		Plural:              full.Spec.Names.Plural,
		Kind:                full.Spec.Names.Kind,
		Namespaced:          full.Spec.Scope == apiextensionsv1.NamespaceScoped,
		Established:         apihelpers.IsCRDConditionTrue(full, apiextensionsv1.Established),
		Terminating:         full.DeletionTimestamp != nil,
		DeletedAt:           ptr.Deref(full.DeletionTimestamp, metav1.Time{}).Time,
		Marks:               owner.MarksOf(model.CRDKind, full),
		OwnerReferences:     full.OwnerReferences,
		Stored:              full.Status.StoredVersions,
		Webhook:             adoption.ClientConfig(full.Spec.Conversion).DeepCopy(),
		HasOurManagedFields: kube.HasOurManagedFields(full),
		Adopt:               full.Annotations[names.Adopt],
		AllowDelete:         full.Annotations[names.AllowDelete],
		Protected:           full.Annotations[names.Protect] == "true",
		AddOn:               slices.ContainsFunc(addOnLabels, func(key string) bool { return metav1.HasLabel(full.ObjectMeta, key) }),
		Rescue:              full.Annotations[names.Rescue],
	}
	for _, version := range full.Spec.Versions {
		crd.Versions = append(crd.Versions, version.Name)
		if version.Served {
			crd.Served = append(crd.Served, version.Name)
		}
		if version.Storage {
			crd.Storage = version.Name
		}
	}
	saved, err := adoption.Read(full)
	crd.AdoptionErr = err
	if saved != nil {
		crd.Adoption = saved.Summary(full.Spec.Conversion)
		crd.Webhook = adoption.ClientConfig(&saved.Original)
	}
	return crd
}

// CRDSource lists CRDs whole, in small pages: one can be over a megabyte, and several times that decoded.
func CRDSource(clients *kube.Clients) kube.Source[*model.CRD] {
	return kube.NewSource(clients.CRDs, Summarise).Paged(10)
}

// crdRevision names one state of a CRD.
type crdRevision struct{ name, resourceVersion string }

func revisionOf(crd *metav1.PartialObjectMetadata) crdRevision {
	return crdRevision{name: crd.Name, resourceVersion: crd.ResourceVersion}
}

// CRD returns one CRD as it is now.
func (r Reader) CRD(ctx context.Context, name string) (*model.CRD, error) {
	if r.Cache == nil {
		return r.download(ctx, name)
	}
	metadata, err := r.Clients.Metadata.Resource(kube.CRDResource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", name, err)
	}
	return r.resolve(ctx, revisionOf(metadata))
}

// CRDAt returns a CRD whose resourceVersion is known, which may spare any read. It is CRD if that is empty.
func (r Reader) CRDAt(ctx context.Context, name, resourceVersion string) (*model.CRD, error) {
	return r.resolve(ctx, crdRevision{name: name, resourceVersion: resourceVersion})
}

// CRDs returns every CRD as it is now, sorted by name.
func (r Reader) CRDs(ctx context.Context) ([]*model.CRD, error) {
	if r.Cache != nil {
		return r.GroupCRDs(ctx, "")
	}
	// The API server serves a list from memory, and would decode each single CRD from etcd.
	all, err := CRDSource(r.Clients).Paged(100).FirstPage(10).Ahead().List(ctx)
	if err != nil {
		return nil, whileListing("CRDs", err)
	}
	return all, nil
}

// GroupCRDs is CRDs for one API group, or for all if it is "".
func (r Reader) GroupCRDs(ctx context.Context, apiGroup string) ([]*model.CRD, error) {
	revisions, err := kube.NewSource(r.Clients.Metadata.Resource(kube.CRDResource), revisionOf).Paged(100).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing CRDs: %w", err)
	}
	revisions = slices.DeleteFunc(revisions, func(revision crdRevision) bool {
		_, group, _ := strings.Cut(revision.name, ".")
		return apiGroup != "" && group != apiGroup
	})
	all := make([]*model.CRD, len(revisions))
	failures := make([]error, len(revisions))
	kube.InParallel(len(revisions), func(i int) {
		crd, err := r.resolve(ctx, revisions[i])
		all[i] = crd
		failures[i] = kube.IgnoreNotFound(err)
	})
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(crd *model.CRD) bool { return crd == nil }), nil
}

// resolve returns a revision of a CRD. It downloads it only if the cache has another.
func (r Reader) resolve(ctx context.Context, revision crdRevision) (*model.CRD, error) {
	if r.Cache != nil {
		if cached, found := r.Cache.Get(revision.name); found && cached.ResourceVersion == revision.resourceVersion {
			return cached, nil
		}
	}
	return r.download(ctx, revision.name)
}

func (r Reader) download(ctx context.Context, name string) (*model.CRD, error) {
	full, err := r.Clients.CRDs.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", name, err)
	}
	return Summarise(full), nil
}

// asServed calls list with a CRD, and again with the live one if that has stopped serving a version since it was read.
// A CRD that is gone has nothing to list.
func (r Reader) asServed(ctx context.Context, crd *model.CRD, list func(*model.CRD) error) error {
	err := list(crd)
	if !apierrors.IsNotFound(err) {
		return err
	}
	live, readErr := r.download(ctx, crd.Name)
	switch {
	case apierrors.IsNotFound(readErr):
		return nil
	case readErr == nil && !slices.Equal(live.Served, crd.Served):
		return list(live)
	}
	return err
}

// isCRDGone reports whether a live read proves that a CRD no longer exists.
func isCRDGone(ctx context.Context, clients *kube.Clients, name string) bool {
	_, err := clients.Metadata.Resource(kube.CRDResource).Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

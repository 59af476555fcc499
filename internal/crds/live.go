package crds

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// Reader reads CRDs live. It asks for their metadata, and fetches a whole CRD only where the cache
// holds another resourceVersion.
type Reader struct {
	Clients *kube.Clients
	// Cache may be nil.
	Cache *kube.Cache[*CRD]
}

// Get returns one CRD as it is now.
func (r Reader) Get(ctx context.Context, name string) (*CRD, error) {
	meta, err := r.Clients.Metadata.Resource(Resource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", name, err)
	}
	return r.resolve(ctx, stamp{name, meta.ResourceVersion})
}

// List returns every CRD as it is now, sorted by name.
func (r Reader) List(ctx context.Context) ([]*CRD, error) { return r.Group(ctx, "") }

// Group is List for one API group, or for all if it is "".
func (r Reader) Group(ctx context.Context, apiGroup string) ([]*CRD, error) {
	stamps, err := kube.NewSource(r.Clients.Metadata.Resource(Resource), func(meta *metav1.PartialObjectMetadata) stamp {
		return stamp{meta.Name, meta.ResourceVersion}
	}).Paged(100).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing CRDs: %w", err)
	}
	stamps = slices.DeleteFunc(stamps, func(s stamp) bool {
		_, group, _ := strings.Cut(s.name, ".")
		return apiGroup != "" && group != apiGroup
	})
	all := make([]*CRD, len(stamps))
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for i, s := range stamps {
		group.Go(func() (err error) {
			if all[i], err = r.resolve(ctx, s); apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(crd *CRD) bool { return crd == nil }), nil
}

// IsGone reports whether a live read proves that a CRD no longer exists.
func IsGone(ctx context.Context, clients *kube.Clients, name string) bool {
	_, err := clients.Metadata.Resource(Resource).Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

type stamp struct{ name, resourceVersion string }

func (r Reader) resolve(ctx context.Context, s stamp) (*CRD, error) {
	if r.Cache != nil {
		if cached, found := r.Cache.Get(s.name); found && cached.ResourceVersion == s.resourceVersion {
			return cached, nil
		}
	}
	full, err := r.Clients.CRDs.Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", s.name, err)
	}
	return Summarise(full), nil
}

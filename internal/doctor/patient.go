package doctor

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/finalizer"
	"github.com/crd-lifeguard/crd-lifeguard/internal/handback"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
)

// patient is one CRD, and what its objects show.
type patient struct {
	*crds.CRD
	objects, finalized int
	// stuck are being deleted, and wait for finalizers.
	stuck      []string
	finalizers sets.Set[string]
	namespaces sets.Set[string]
	// views are stored as views, and deletedViews may be.
	views, deletedViews []string
	// failure is why an object could not be converted.
	failure error
	// unlistable means that the failure already stops a list.
	unlistable bool
	// claims is read only for a Terminating CRD that cannot convert.
	claims   observe.Fact
	operator observe.Fact
	// shown means that a finding already covers the finalizers.
	shown bool
}

func (p *patient) scan(ctx context.Context, clients *kube.Clients) error {
	p.finalizers, p.namespaces = sets.New[string](), sets.New[string]()
	if !p.Established || len(p.Served) == 0 {
		return nil
	}
	var sample *metav1.PartialObjectMetadata
	source := clients.MetadataOf(p.Readable(), metav1.NamespaceAll)
	err := source.Paged(5000).Each(ctx, func(object *metav1.PartialObjectMetadata) {
		sample = object
		p.note(object)
	})
	p.unlistable = observe.IsConversionFailure(err)
	// A warm cache hides a dead webhook, but a GET always reads etcd. The object is stored in one
	// version, so of two at least one converts.
	for _, version := range p.Served[:min(2, len(p.Served))] {
		if err == nil && sample != nil && p.Converts() {
			_, err = clients.Metadata.Resource(p.At(version)).Namespace(sample.Namespace).Get(ctx, sample.Name, metav1.GetOptions{})
			if observe.Get(err).State == observe.Absent {
				err = nil
			}
		}
	}
	if observe.IsConversionFailure(err) || observe.IsUnlistedVersion(err) {
		p.failure, err = err, nil
	}
	return err
}

func (p *patient) note(object *metav1.PartialObjectMetadata) {
	p.objects++
	deleting := object.DeletionTimestamp != nil
	switch stored := handback.MayBeStoredView(p.CRD, object); {
	case stored && deleting:
		p.deletedViews = append(p.deletedViews, objects.Name(object))
	case stored:
		p.views = append(p.views, objects.Name(object))
	}
	held := finalizer.Of(object)
	if len(held) > 0 {
		p.finalized++
		p.finalizers.Insert(held...)
	}
	if len(held) > 0 && deleting {
		p.stuck = append(p.stuck, objects.Name(object))
		p.namespaces.Insert(object.Namespace)
	}
}

// awaitsRepair reports whether the CRD is being deleted, and lifeguard has yet to convert fully for it.
func (p *patient) awaitsRepair() bool {
	return p.Terminating && observe.IsConversionFailure(p.failure) && p.Adoption.Mode() != stanza.Full
}

// conversionCause tells failed calls apart by the API server's text, which is all that it gives.
func conversionCause(err error) (Cause, string) {
	says := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(err.Error(), part) })
	}
	switch {
	case says("x509:", "tls:"):
		return BadCA, "has a conversion webhook whose certificate its CA bundle does not accept"
	case says("dial tcp", "connection re", "Timeout", "deadline exceeded", "EOF"):
		return Unreachable, "has a conversion webhook that cannot be reached"
	}
	return BadAnswer, "has a conversion webhook that gives a bad answer"
}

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
)

// patient is one CRD, and what its objects show.
type patient struct {
	*crds.CRD
	objects, finalized int
	// stuck are being deleted, and wait for finalizers.
	stuck      []string
	finalizers sets.Set[string]
	namespaces sets.Set[string]
	views      []string
	// failure is why an object could not be converted.
	failure  error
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
	source := kube.NewSource(clients.Metadata.Resource(p.Readable()), kube.Whole[*metav1.PartialObjectMetadata])
	err := source.Paged(5000).Each(ctx, func(object *metav1.PartialObjectMetadata) {
		sample = object
		p.note(object)
	})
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
	if handback.MayBeStoredView(p.CRD, object) {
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

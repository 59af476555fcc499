package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// crdStatus is one CRD, and what its objects show.
type crdStatus struct {
	*model.CRD
	// objects counts all, and finalized those with a controller's finalizer.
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
	claims model.Fact
	// operator says whether one runs, and operatorNamespace where. It is read only if that matters.
	operator          model.Fact
	operatorNamespace string
	// shown means that a finding already covers the finalizers.
	shown bool
}

// scan goes through the metadata of the objects, and tries a conversion.
func (crd *crdStatus) scan(ctx context.Context, clients *kube.Clients) error {
	crd.finalizers = sets.New[string]()
	crd.namespaces = sets.New[string]()
	if !crd.Established || len(crd.Served) == 0 {
		return nil
	}
	var sample *metav1.PartialObjectMetadata
	source := clients.MetadataOf(crd.Readable(), metav1.NamespaceAll)
	err := source.Paged(5000).Each(ctx, func(object *metav1.PartialObjectMetadata) {
		sample = object
		crd.note(object)
	})
	crd.unlistable = kube.IsConversionFailure(err)
	// A warm cache hides a dead webhook, but a GET always reads etcd. The object is stored in one
	// version, so of two at least one converts.
	for _, version := range crd.Served[:min(2, len(crd.Served))] {
		if err == nil && sample != nil && crd.Converts() {
			_, err = clients.Metadata.Resource(crd.At(version)).Namespace(sample.Namespace).Get(ctx, sample.Name, metav1.GetOptions{})
			if kube.Existence(err).State == model.Absent {
				err = nil
			}
		}
	}
	if kube.IsConversionFailure(err) || kube.IsUnlistedVersion(err) {
		crd.failure = err
		err = nil
	}
	return err
}

func (crd *crdStatus) note(object *metav1.PartialObjectMetadata) {
	crd.objects++
	deleting := object.DeletionTimestamp != nil
	switch stored := cluster.MayBeStoredView(crd.CRD, object); {
	case stored && deleting:
		crd.deletedViews = append(crd.deletedViews, objects.Name(object))
	case stored:
		crd.views = append(crd.views, objects.Name(object))
	}
	waitingFor := model.ControllerFinalizers(object)
	if len(waitingFor) > 0 {
		crd.finalized++
		crd.finalizers.Insert(waitingFor...)
	}
	if len(waitingFor) > 0 && deleting {
		crd.stuck = append(crd.stuck, objects.Name(object))
		crd.namespaces.Insert(object.Namespace)
	}
}

// awaitsRepair reports whether the CRD is being deleted, and lifeguard has yet to convert fully for it.
func (crd *crdStatus) awaitsRepair() bool {
	return crd.Terminating && kube.IsConversionFailure(crd.failure) && crd.AdoptionMode() != model.FullyAdopted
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

// findOperator looks for the operator, if some object needs it.
func (crd *crdStatus) findOperator(ctx context.Context, operators *cluster.Operators) error {
	if crd.finalized == 0 && crd.failure == nil {
		return nil
	}
	running, workload := operators.Running(ctx, crd.CRD)
	crd.operator = running
	crd.operatorNamespace = workload.Namespace
	if running.State == model.Unobserved {
		return fmt.Errorf("looking for its operator: %s", running.Reason)
	}
	return nil
}

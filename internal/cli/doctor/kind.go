package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// kindStatus is one CRD or built-in kind, and what its objects show.
type kindStatus struct {
	*model.CRD
	objects int
	// namespaces are those that have objects.
	namespaces sets.Set[string]
	// waiting are being deleted. Their Finalizers include those of Kubernetes.
	waiting []*summary
	// finalized has, for each finalizer of a controller, the objects with it that are not being deleted.
	finalized map[string]*liveObjects
	// views are stored as views, and deletedViews may be.
	views, deletedViews []string
	// failure is why an object could not be converted.
	failure error
	// unlistable means that the failure already stops a list.
	unlistable bool
	// claims is read only for a Terminating CRD that cannot convert.
	claims model.Fact
	// operator says whether that of a CRD runs anywhere, and operatorNamespace where. It is read only if that matters.
	operator          model.Fact
	operatorNamespace string
	// blocks are what the waiting objects wait for, and departed the finalizers that would hold live ones.
	blocks   []*block
	departed []string
	// shown means that a finding already covers the finalizers without a controller.
	shown bool
}

// summary is what a diagnosis needs of an object.
type summary struct {
	Namespace, Name string
	UID             types.UID
	Finalizers      []string
	deletedAt       time.Time
}

type liveObjects struct {
	count  int
	sample *summary
}

func newKindStatus(kind *model.CRD) *kindStatus {
	return &kindStatus{CRD: kind, namespaces: sets.New[string](), finalized: map[string]*liveObjects{}}
}

// scan goes through the metadata of the objects, and tries a conversion.
func (k *kindStatus) scan(ctx context.Context, clients *kube.Clients) error {
	if !k.Established || len(k.Served) == 0 {
		return nil
	}
	var sample *metav1.PartialObjectMetadata
	source := clients.MetadataOf(k.Readable(), metav1.NamespaceAll)
	err := source.Paged(5000).Each(ctx, func(object *metav1.PartialObjectMetadata) {
		sample = object
		k.note(object)
	})
	k.unlistable = kube.IsConversionFailure(err)
	// A warm cache hides a dead webhook, but a GET always reads etcd. The object is stored in one
	// version, so of two at least one converts.
	for _, version := range k.Served[:min(2, len(k.Served))] {
		if err == nil && sample != nil && k.Converts() {
			_, err = clients.Metadata.Resource(k.At(version)).Namespace(sample.Namespace).Get(ctx, sample.Name, metav1.GetOptions{})
			err = kube.IgnoreNotFound(err)
		}
	}
	if kube.IsConversionFailure(err) || kube.IsUnlistedVersion(err) {
		k.failure = err
		err = nil
	}
	return err
}

func (k *kindStatus) note(object *metav1.PartialObjectMetadata) {
	k.objects++
	k.namespaces.Insert(object.Namespace)
	deleting := object.DeletionTimestamp != nil
	switch stored := !k.BuiltIn && cluster.MayBeStoredView(k.CRD, object); {
	case stored && deleting:
		k.deletedViews = append(k.deletedViews, objects.Name(object))
	case stored:
		k.views = append(k.views, objects.Name(object))
	}
	noted := &summary{Namespace: object.Namespace, Name: object.Name, UID: object.UID, Finalizers: object.Finalizers}
	if deleting {
		noted.deletedAt = object.DeletionTimestamp.Time
		k.waiting = append(k.waiting, noted)
		return
	}
	for _, finalizer := range model.ControllerFinalizers(object) {
		if k.finalized[finalizer] == nil {
			k.finalized[finalizer] = &liveObjects{sample: noted}
		}
		k.finalized[finalizer].count++
	}
}

// hidesObjects reports whether they could not be listed.
func (k *kindStatus) hidesObjects() bool {
	return k.unlistable || kube.IsUnlistedVersion(k.failure)
}

// awaitsRepair reports whether the CRD is being deleted, and lifeguard has yet to convert fully for it.
func (k *kindStatus) awaitsRepair() bool {
	return k.Terminating && kube.IsConversionFailure(k.failure) && k.AdoptionMode() != model.FullyAdopted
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

// findControllers looks for the operator of a CRD and for those behind the finalizers, if some object needs one.
func (k *kindStatus) findControllers(ctx context.Context, finder *holders.Finder, isOverdue func(time.Time) bool) error {
	var concerned holders.Concerned
	for _, object := range k.waiting {
		concerned.Add(object.Namespace, object.Name, object.Finalizers)
	}
	for _, live := range k.finalized {
		concerned.Add(live.sample.Namespace, live.sample.Name, live.sample.Finalizers)
	}
	if !k.BuiltIn && (!concerned.IsEmpty() || k.failure != nil) {
		running, workload := finder.Operators().Running(ctx, k.CRD)
		k.operator = running
		k.operatorNamespace = workload.Namespace
		if running.State == model.Unobserved {
			return fmt.Errorf("looking for its operator: %s", running.Reason)
		}
	}
	known := &orphan.Holders{Kind: k.CRD}
	if k.needsHolders() {
		var err error
		if known, err = finder.For(ctx, k.CRD, concerned); err != nil {
			return err
		}
	}
	k.sortOut(known, isOverdue)
	return nil
}

// needsHolders reports whether it matters whose some finalizer is. Those on the live objects of a CRD are taken for its operator's.
func (k *kindStatus) needsHolders() bool {
	return k.BuiltIn && len(k.finalized) > 0 || slices.ContainsFunc(k.waiting, func(object *summary) bool {
		return slices.ContainsFunc(object.Finalizers, model.IsControllerFinalizer)
	})
}

package verdict

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Attempt is one run of helm uninstall.
type Attempt struct {
	// Before is the record as it was stored before the attempt. Helm's write wipes its annotations.
	Before   release.Stored
	Record   *release.Record
	Contents release.Contents
	// StartsHook means that a pre-delete hook runs next.
	StartsHook bool
	// Continues means that this attempt was allowed at an earlier write, and must not stop halfway.
	Continues bool
}

// Unreadable is the verdict on a record that cannot be read.
func Unreadable(before release.Stored, err error) *Verdict {
	v := newUninstall(before, before.KeptAs())
	v.Unreadable = true
	return v.unobserved(err, dependents.Accepted(v.override))
}

func newUninstall(before release.Stored, id release.ID) *Verdict {
	return &Verdict{
		Action:          "uninstall release " + id.String(),
		override:        before.Annotations[names.AllowDelete],
		overrideCommand: before.OverrideCommand,
	}
}

// Uninstall judges an attempt.
func (j *Judge) Uninstall(ctx context.Context, attempt Attempt) *Verdict {
	id := attempt.Record.ID()
	v := newUninstall(attempt.Before, id)
	if j.config.Release(id).Ignore {
		return v
	}
	v.advice = []string{"To save and delete them all: " + text.In(id.Namespace, "kubectl", "lifeguard", "drain", id.Name)}
	v.casualties = casualties(attempt)

	removal := dependents.NewRemoval(id)
	removal.Cleans = attempt.StartsHook
	removal.Ships = func(crd *crds.CRD) bool { return attempt.Contents.ShippedCRDs.Has(crd.Name) }
	deleted := sets.New(attempt.Contents.Deleted...)
	removal.Deletes = func(crd *crds.CRD, object metav1.Object) bool {
		namespace := object.GetNamespace()
		if namespace == "" {
			namespace = id.Namespace
		}
		return deleted.Has(release.Object{GroupKind: schema.GroupKind{Group: crd.Group, Kind: crd.Kind}, Namespace: namespace, Name: object.GetName()})
	}
	if removal.Accepted = dependents.Accepted(v.override); attempt.Continues {
		removal.Accepted = dependents.AnyHarm
	}

	all, err := j.crds()
	if err == nil {
		v.Clears, err = j.confirm(ctx, removal, attempt.Contents.Deleted, all)
	}
	if err != nil {
		// An allowed uninstall needs its pass, and a pass needs these reads, so no override helps.
		v.Fail(err)
		return v
	}
	// A failed install has no users yet, and a half-removed release has stranded them already.
	if status := attempt.Before.Status(); status == release.PendingInstall || status == release.Uninstalling && len(removal.Accounts) == 0 {
		removal.Accepted |= dependents.Stranded
	}
	return j.weigh(ctx, v, removal, all)
}

// confirm adds to the removal those objects of the manifest whose live annotations name the release.
// It returns the UIDs of the CRDs and Namespaces among them.
func (j *Judge) confirm(ctx context.Context, removal *dependents.Removal, manifest []release.Object, all []*crds.CRD) ([]types.UID, error) {
	byName, converters := map[string]*crds.CRD{}, sets.New[types.NamespacedName]()
	for _, crd := range all {
		byName[crd.Name] = crd
		if service, found := crd.Service(); found {
			converters.Insert(service)
		}
	}
	var clears []types.UID
	var mu sync.Mutex
	ifOwned := func(owner release.ID, add func()) {
		if owner == removal.Release {
			mu.Lock()
			defer mu.Unlock()
			add()
		}
	}
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for _, object := range manifest {
		name := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
		group.Go(func() (err error) {
			var live *metav1.PartialObjectMetadata
			switch {
			case object.GroupKind == release.CRDKind && byName[object.Name] != nil:
				crd := byName[object.Name]
				ifOwned(crd.Release, func() { removal.CRDs.Insert(crd.Name); clears = append(clears, crd.UID) })
			case object.GroupKind == release.ServiceKind && converters.Has(name):
				if live, err = j.metadata(ctx, "services", name); err == nil {
					ifOwned(release.Of(live), func() { removal.Services.Insert(name) })
				}
			case object.GroupKind == release.NamespaceKind:
				if live, err = j.metadata(ctx, "namespaces", types.NamespacedName{Name: object.Name}); err == nil {
					ifOwned(release.Of(live), func() { removal.Namespaces.Insert(live.Name); clears = append(clears, live.UID) })
				}
			default:
				var workload *rights.Workload
				if workload, err = rights.ReadWorkload(ctx, j.clients, object); workload != nil {
					ifOwned(workload.Release, func() { removal.Accounts = append(removal.Accounts, workload.Account) })
				}
			}
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("reading a %s of the release: %w", object.Kind, err)
			}
			return nil
		})
	}
	err := group.Wait()
	slices.Sort(clears)
	return clears, err
}

func (j *Judge) metadata(ctx context.Context, resource string, name types.NamespacedName) (*metav1.PartialObjectMetadata, error) {
	return j.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
}

// casualties warns of the chart's admission policies, unless a refused hook stops Helm before them.
func casualties(attempt Attempt) []string {
	var exempt []string
	for _, object := range attempt.Contents.Deleted {
		if object.IsAdmissionPolicy() {
			exempt = append(exempt, object.Kind+"/"+object.Name)
		}
	}
	if len(exempt) == 0 || attempt.StartsHook {
		return nil
	}
	record := attempt.Record
	return []string{
		"Kubernetes lets nothing protect admission policies, so Helm still deletes " + text.Few(exempt),
		"To bring those back: " + text.In(record.Namespace, "helm", "rollback", record.Name, strconv.Itoa(record.Revision)),
	}
}

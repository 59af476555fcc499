package verdict

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// part is a live object of a manifest whose deletion can harm custom resources.
type part struct {
	// Object has a namespace only if its kind has.
	release.Object
	// marked is the release that the live object's annotations name.
	marked release.ID
	// One of these is set, unless the part is a Service. uid is for a CRD or a Namespace.
	uid      types.UID
	workload *rights.Workload
}

// partReader reads the parts among the objects of a manifest.
type partReader struct {
	clients    *kube.Clients
	crds       map[string]*crds.CRD
	converters sets.Set[types.NamespacedName]
}

func newPartReader(clients *kube.Clients, all []*crds.CRD) partReader {
	r := partReader{clients: clients, crds: map[string]*crds.CRD{}, converters: sets.New[types.NamespacedName]()}
	for _, crd := range all {
		r.crds[crd.Name] = crd
		if service, found := crd.Service(); found {
			r.converters.Insert(service)
		}
	}
	return r
}

// read returns nil for an object that is gone, or whose deletion harms nothing.
func (r partReader) read(ctx context.Context, object release.Object) (*part, error) {
	switch object.GroupKind {
	case release.CRDKind:
		object.Namespace = ""
		if crd := r.crds[object.Name]; crd != nil {
			return &part{Object: object, marked: crd.Release, uid: crd.UID}, nil
		}
		return nil, nil
	case release.NamespaceKind:
		object.Namespace = ""
		return r.readCore(ctx, "namespaces", object)
	case release.ServiceKind:
		if !r.converters.Has(object.NamespacedName()) {
			return nil, nil
		}
		return r.readCore(ctx, "services", object)
	}
	workload, err := rights.ReadWorkload(ctx, r.clients, object)
	if workload == nil {
		return nil, err
	}
	return &part{Object: object, marked: workload.Release, workload: workload}, err
}

func (r partReader) readCore(ctx context.Context, resource string, object release.Object) (*part, error) {
	client := r.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(object.Namespace)
	live, err := client.Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return &part{Object: object, marked: release.Of(live), uid: live.UID}, nil
}

// confirm adds to the removal what Helm would delete. That is all that the manifest lists, whichever
// release the live objects name by now.
func (j *Judge) confirm(ctx context.Context, v *Verdict, removal *dependents.Removal, manifest []release.Object, all []*crds.CRD) error {
	reader := newPartReader(j.clients, all)
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for _, object := range manifest {
		group.Go(func() error {
			found, err := reader.read(ctx, object)
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("reading a %s of the release: %w", object.Kind, err)
			}
			if found != nil && j.goes(ctx, removal.Release, found) {
				mu.Lock()
				defer mu.Unlock()
				v.add(removal, found)
			}
			return nil
		})
	}
	err := group.Wait()
	slices.Sort(v.Clears)
	slices.SortFunc(v.TakenOverBy, release.ID.Compare)
	v.TakenOverBy = slices.Compact(v.TakenOverBy)
	return err
}

// goes reports whether a part counts. A record is untrusted, so a part that does not name the release
// counts only if the record's writer could really delete it.
func (j *Judge) goes(ctx context.Context, id release.ID, p *part) bool {
	if p.marked == id {
		return true
	}
	return !j.config.Release(p.marked).Ignore && (j.MayDelete == nil || j.MayDelete(ctx, p.Object))
}

func (v *Verdict) add(removal *dependents.Removal, p *part) {
	switch p.GroupKind {
	case release.CRDKind:
		removal.CRDs.Insert(p.Name)
		v.Clears = append(v.Clears, p.uid)
	case release.NamespaceKind:
		removal.Namespaces.Insert(p.Name)
		v.Clears = append(v.Clears, p.uid)
	case release.ServiceKind:
		removal.Services.Insert(p.NamespacedName())
	default:
		removal.Workloads = append(removal.Workloads, *p.workload)
	}
	if p.marked != removal.Release && p.marked != (release.ID{}) {
		v.TakenOverBy = append(v.TakenOverBy, p.marked)
	}
}

package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// read returns the targets.
func (r *rescue) read(ctx context.Context) (targets []target, err error) {
	client := objects.Client{Dynamic: r.clients.Dynamic, CRD: r.crd}
	var found []*objects.Object
	err = kube.InAnyVersion(r.crd, func(resource schema.GroupVersionResource) error {
		found = nil
		return client.Source(resource).Each(ctx, func(object *objects.Object) {
			if r.isTarget(object) {
				object.SetManagedFields(nil)
				found = append(found, object)
			}
		})
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", r.crd.Name, err)
	}
	for _, object := range found {
		targets = r.appendTarget(ctx, targets, client, object)
	}
	return targets, nil
}

// readOrAdopt has the server repair the conversion first, where the objects cannot be read without.
func (r *rescue) readOrAdopt(ctx context.Context) ([]target, error) {
	targets, err := r.read(ctx)
	if !kube.IsConversionFailure(err) {
		return targets, err
	}
	if r.crd.Terminating && !r.crd.ServesBesideStorage() {
		r.advise("", "Refused: the objects cannot be read, and so not saved. Serve the version that they are stored in", orphan.ServeStoredCommand(r.crd))
		return nil, exitProblem
	}
	if err := r.requireServer(ctx, "are stored in more than one version, and cannot be read"); err != nil {
		return nil, err
	}
	r.plan("Have lifeguard's server convert for %s during this rescue, so that its objects can be read. The rest of the plan follows then.", r.crd.Name)
	if err := r.confirm(ctx); err != nil {
		return nil, err
	}
	err = r.adopt(ctx, func(ctx context.Context) (err error) {
		targets, err = r.read(ctx)
		return err
	})
	return targets, err
}

// mayNeedConversion reports whether a write to some target would move it to the storage version, with
// no lifeguard to convert it.
func (r *rescue) mayNeedConversion(targets []target) bool {
	return r.crd.Converts() && r.crd.AdoptionMode() != model.FullyAdopted &&
		slices.ContainsFunc(targets, func(t target) bool { return t.saved.GroupVersionKind().Version != r.crd.Storage })
}

// stalled reports whether the CRD's deletion waits only for objects that it cannot convert. Once those
// are gone or convert, it takes all the others.
func (r *rescue) stalled(targets []target) bool {
	return r.crd.Terminating && r.mayNeedConversion(targets)
}

// convertForWrites has the server convert to the storage version too.
func (r *rescue) convertForWrites(ctx context.Context) error {
	if err := r.requireServer(ctx, "are stored in an older version, and cannot be written"); err != nil {
		return err
	}
	if r.crd.Terminating {
		// Every object is saved by now, and its children are seen to. The server can know neither.
		if err := r.annotateCRD(ctx, r.crd, names.AllowDelete, model.OverrideEraseUnsaved); err != nil {
			return fmt.Errorf("letting the deletion of %s go on: %w", r.crd.Name, err)
		}
	}
	return r.adopt(ctx, func(ctx context.Context) error {
		if r.crd.AdoptionMode() != model.FullyAdopted {
			return context.DeadlineExceeded
		}
		return r.clients.MetadataOf(r.crd.Readable(), metav1.NamespaceAll).Each(ctx, func(*metav1.PartialObjectMetadata) {})
	})
}

func (r *rescue) requireServer(ctx context.Context, trouble string) error {
	if !r.config.Fallback.Enabled {
		return fmt.Errorf("objects of %s %s without a conversion webhook. "+
			"This needs lifeguard's fallback: set fallback.enabled=true in its chart, then run this again", r.crd.Name, trouble)
	}
	runs, err := r.serverRuns(ctx)
	if err != nil || runs {
		return err
	}
	return fmt.Errorf("objects of %s %s without a conversion webhook. "+
		"This needs lifeguard's server, which is not running in namespace %s: install its chart, then run this again", r.crd.Name, trouble, r.serverNamespace)
}

// adopt asks the server to convert for the CRD, and waits until it is adopted and works holds. A CRD
// that is gone needs nothing more.
func (r *rescue) adopt(ctx context.Context, works func(context.Context) error) error {
	if err := r.request(ctx); kube.IgnoreNotFound(err) != nil {
		return err
	}
	last := context.DeadlineExceeded
	err := wait.PollUntilContextTimeout(ctx, 300*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		crd, err := r.reader().CRD(ctx, r.crd.Name)
		if err == nil && crd.Adoption != nil {
			r.crd = crd
			last = works(ctx)
		}
		return last == nil || apierrors.IsNotFound(err), nil
	})
	if err != nil {
		return fmt.Errorf("the server did not get %s converted; see its Events: %w", r.crd.Name, last)
	}
	return nil
}

// request sets the rescue annotation, and keeps changing it. If the plugin dies, the server removes
// the annotation, so that it does not keep the CRD from a reinstalled operator.
func (r *rescue) request(ctx context.Context) error {
	if r.stopRequesting != nil {
		return nil
	}
	renew := func(ctx context.Context, crd *model.CRD) error {
		return r.annotateCRD(ctx, crd, names.Rescue, rand.Text())
	}
	if err := renew(ctx, r.crd); err != nil {
		return err
	}
	crd := r.crd
	stop := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(orphan.RescueLife / 6):
				_ = renew(ctx, crd) // The next renewal comes in time too.
			}
		}
	})
	r.stopRequesting = func() {
		close(stop)
		renewing.Wait()
	}
	return nil
}

func (r *rescue) endRequest(ctx context.Context) {
	if r.stopRequesting != nil {
		r.stopRequesting()
		// If this fails, the server removes the annotation.
		_ = r.annotateCRD(context.WithoutCancel(ctx), r.crd, names.Rescue, "")
	}
}

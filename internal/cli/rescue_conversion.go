package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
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
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
)

// read returns the targets.
func (k *kindRescue) read(ctx context.Context) (targets []target, err error) {
	task := progress.Start(ctx, "Reading "+k.crd.Kind+" objects", 0)
	defer task.End()
	client := &objects.Client{Clients: k.clients, CRD: k.crd}
	failures := len(k.outcome.Failed)
	err = kube.InAnyVersion(k.crd, func(resource schema.GroupVersionResource) error {
		targets = nil
		k.outcome.Failed = k.outcome.Failed[:failures] // Another version may reach what this one could not.
		return k.eachTarget(ctx, client, resource, func(object *objects.Packed) {
			task.Step()
			targets = k.appendTarget(ctx, targets, client, object)
		})
	})
	if err != nil {
		k.outcome.Failed = k.outcome.Failed[:failures]
		return nil, fmt.Errorf("reading %s: %w", k.crd.Name, err)
	}
	return targets, nil
}

// eachTarget visits the targets whole. Of a built-in kind few objects are, so it reads only the metadata of the others.
func (k *kindRescue) eachTarget(ctx context.Context, client *objects.Client, resource schema.GroupVersionResource, visit func(*objects.Packed)) error {
	if !k.crd.BuiltIn {
		return client.List(resource, k.within).Each(ctx, func(object *objects.Packed) {
			if k.isTarget(object) {
				visit(object)
			}
		})
	}
	var failure error
	err := k.clients.MetadataOf(resource, k.within).Each(ctx, func(listed *metav1.PartialObjectMetadata) {
		if failure != nil || !k.isTarget(listed) {
			return
		}
		object, err := client.Get(ctx, resource, listed.Namespace, listed.Name)
		if err == nil && k.isTarget(object) {
			visit(object)
		}
		failure = kube.IgnoreNotFound(err)
	})
	return cmp.Or(err, failure)
}

// readOrAdopt has the server repair the conversion first, where the objects cannot be read without.
func (k *kindRescue) readOrAdopt(ctx context.Context) ([]target, error) {
	targets, err := k.read(ctx)
	if !kube.IsConversionFailure(err) {
		return targets, err
	}
	if err := k.refuseIfOperated(ctx); err != nil {
		return nil, err
	}
	if k.crd.Terminating && !k.crd.ServesBesideStorage() {
		k.advise("", "Refused: the objects cannot be read, and so not saved. Serve the version that they are stored in", orphan.ServeStoredCommand(k.crd))
		return nil, exitProblem
	}
	if err := k.requireServer(ctx, "are stored in more than one version, and cannot be read"); err != nil {
		return nil, err
	}
	k.plan("Have lifeguard's server convert for %s during this rescue, so that its objects can be read. The rest of the plan follows then.", k.crd.Name)
	if err := k.confirm(ctx); err != nil {
		return nil, err
	}
	err = k.adopt(ctx, func(ctx context.Context) (err error) {
		targets, err = k.read(ctx)
		return err
	})
	return targets, err
}

// mayNeedConversion reports whether a write to some target would move it to the storage version, with
// no lifeguard to convert it.
func (k *kindRescue) mayNeedConversion(targets []target) bool {
	return k.crd.Converts() && k.crd.AdoptionMode() != model.FullyAdopted &&
		slices.ContainsFunc(targets, func(t target) bool { return t.saved.GroupVersionKind().Version != k.crd.Storage })
}

// stalled reports whether the CRD's deletion waits only for objects that it cannot convert. Once those
// are gone or convert, it takes all the others.
func (k *kindRescue) stalled(targets []target) bool {
	return k.crd.Terminating && k.mayNeedConversion(targets)
}

// convertForWrites has the server convert to the storage version too.
func (k *kindRescue) convertForWrites(ctx context.Context) (err error) {
	if err := k.requireServer(ctx, "are stored in an older version, and cannot be written"); err != nil {
		return err
	}
	if k.crd.Terminating {
		// Every object is saved by now, and its children are seen to. The server can know neither.
		if err := k.annotateCRD(ctx, k.crd, names.AllowDelete, model.OverrideEraseUnsaved); err != nil {
			return fmt.Errorf("letting the deletion of %s go on: %w", k.crd.Name, err)
		}
		before := k.crd.AllowDelete
		defer func() {
			if err != nil {
				err = errors.Join(err, kube.IgnoreNotFound(k.annotateCRD(context.WithoutCancel(ctx), k.crd, names.AllowDelete, before)))
			}
		}()
	}
	return k.adopt(ctx, func(ctx context.Context) error {
		if k.crd.AdoptionMode() != model.FullyAdopted {
			return context.DeadlineExceeded
		}
		return k.clients.MetadataOf(k.crd.Readable(), metav1.NamespaceAll).Each(ctx, func(*metav1.PartialObjectMetadata) {})
	})
}

func (k *kindRescue) requireServer(ctx context.Context, trouble string) error {
	if !k.config.Fallback.Enabled {
		return fmt.Errorf("objects of %s %s without a conversion webhook. "+
			"This needs lifeguard's fallback: set fallback.enabled=true in its chart, then run this again", k.crd.Name, trouble)
	}
	runs, err := k.serverRuns(ctx)
	if err != nil || runs {
		return err
	}
	return fmt.Errorf("objects of %s %s without a conversion webhook. "+
		"This needs lifeguard's server, which is not running in namespace %s: install its chart, then run this again", k.crd.Name, trouble, k.serverNamespace)
}

// adopt asks the server to convert for the CRD, and waits until it is adopted and works holds. A CRD
// that is gone needs nothing more.
func (k *kindRescue) adopt(ctx context.Context, works func(context.Context) error) error {
	if err := k.requestConversion(ctx); kube.IgnoreNotFound(err) != nil {
		return err
	}
	last := context.DeadlineExceeded
	err := wait.PollUntilContextTimeout(ctx, 300*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		crd, err := k.reader().CRD(ctx, k.crd.Name)
		if err == nil && crd.Adoption != nil {
			k.crd = crd
			last = works(ctx)
		}
		return last == nil || apierrors.IsNotFound(err), nil
	})
	if err != nil {
		return fmt.Errorf("the server did not get %s converted; see its Events: %w", k.crd.Name, last)
	}
	return nil
}

// requestConversion sets the rescue annotation, and keeps changing it. If the plugin dies, the server removes
// the annotation, so that it does not keep the CRD from a reinstalled operator.
func (k *kindRescue) requestConversion(ctx context.Context) error {
	if k.stopRequesting != nil {
		return nil
	}
	renew := func(ctx context.Context, crd *model.CRD) error {
		return k.annotateCRD(ctx, crd, names.Rescue, rand.Text())
	}
	if err := renew(ctx, k.crd); err != nil {
		return err
	}
	crd := k.crd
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
	k.stopRequesting = func() {
		close(stop)
		renewing.Wait()
	}
	return nil
}

func (k *kindRescue) endRequest(ctx context.Context) {
	if k.stopRequesting != nil {
		k.stopRequesting()
		// If this fails, the server removes the annotation.
		_ = k.annotateCRD(context.WithoutCancel(ctx), k.crd, names.Rescue, "")
	}
}

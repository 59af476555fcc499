package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// objectsPerCheck is how many objects are freed before the rescue looks for the operator again.
const objectsPerCheck = 2000

// freeUnblocked frees the targets, but for those that must stay.
func (k *kindRescue) freeUnblocked(ctx context.Context, blocked map[types.UID]error) error {
	var ready []target
	for _, t := range k.targets {
		if err := blocked[t.saved.GetUID()]; err != nil {
			k.record(ref(t.saved), err)
		} else {
			ready = append(ready, t)
		}
	}
	if k.stalled(k.targets) && len(ready) < len(k.targets) {
		return fmt.Errorf("freeing any object could let the deletion of %s take them all, so none was freed", k.crd.Name)
	}
	return k.freeAll(ctx, ready)
}

// freeAll frees the targets. It has the server convert only if some cannot be written without.
func (k *kindRescue) freeAll(ctx context.Context, targets []target) error {
	var unconverted []target
	err := k.freeEach(ctx, targets, func(t target, err error) {
		if kube.IsConversionFailure(err) {
			unconverted = append(unconverted, t)
		} else {
			k.record(ref(t.saved), err)
		}
	})
	if err != nil || len(unconverted) == 0 {
		return err
	}
	if err := k.convertForWrites(ctx); err != nil {
		return err
	}
	// Views are believed by their adoption, which is new.
	adopted := &objects.Client{Clients: k.clients, CRD: k.crd}
	for i := range unconverted {
		unconverted[i].Client = adopted
	}
	return k.freeEach(ctx, unconverted, func(t target, err error) { k.record(ref(t.saved), err) })
}

func (k *kindRescue) freeEach(ctx context.Context, targets []target, done func(target, error)) error {
	task := progress.Start(ctx, "Freeing "+k.crd.Kind+" objects", len(targets))
	defer task.End()
	free := func(t target, live *objects.Packed) error { return k.free(ctx, t, live) }
	first := true
	for part := range slices.Chunk(targets, objectsPerCheck) {
		if !first {
			k.lookAgain(ctx)
			if err := k.requireStillGone(ctx, part); err != nil {
				return err
			}
		}
		first = false
		for i, err := range tryEach(ctx, task, part, free) {
			done(part[i], err)
		}
	}
	return nil
}

// free deletes an object and removes its finalizers. The delete comes first, because the fence refuses other
// writes to an object that is stored in an older version.
func (k *kindRescue) free(ctx context.Context, t target, live *objects.Packed) error {
	planned := k.steps[live.GetUID()]
	finalizers := slices.Concat(planned.finalizers, planned.collectors)
	if planned.deletes && live.GetDeletionTimestamp() == nil {
		err := whileWebhooksLinger(func() error { return t.deleteExactly(ctx, live) })
		if apierrors.IsForbidden(err) && k.crd.Adoption != nil && t.isRefusedOnlyAsTooLarge(ctx, live) {
			return cmp.Or(k.freeTooLarge(ctx, t, live, finalizers), stillThere(live, planned))
		}
		if err != nil || len(finalizers) == 0 {
			return cmp.Or(err, stillThere(live, planned))
		}
		live, err = t.reread(ctx)
		if err != nil {
			return err
		}
	}
	if len(finalizers) == 0 {
		return skip("it has no finalizer of a gone operator")
	}
	err := whileWebhooksLinger(func() error { return t.RemoveFinalizers(ctx, live, finalizers, k.acceptErasure()) })
	return cmp.Or(err, stillThere(live, planned))
}

// stillThere says why an object is not gone after its steps, or is nil.
func stillThere(before *objects.Packed, done *steps) error {
	waitsFor := sets.New(before.GetFinalizers()...).Delete(done.finalizers...).Delete(done.collectors...)
	switch {
	case !done.letsGo && before.GetDeletionTimestamp() == nil:
		return released("it is not being deleted")
	case !done.deletes && before.GetDeletionTimestamp() == nil:
		return released("it goes with its Namespace")
	case len(waitsFor) > 0:
		return released("it still waits for finalizer " + text.And(sets.List(waitsFor)))
	case before.GroupVersionKind().GroupKind() == model.NamespaceKind:
		return released("it goes once it is empty")
	case ptr.Deref(before.GetDeletionGracePeriodSeconds(), 0) > 0:
		return released("it goes once its node has stopped it")
	}
	return nil
}

// acceptErasure is the annotation with which the fence lets an object that is too large for a view be
// stored. The object is saved.
func (k *kindRescue) acceptErasure() map[string]string {
	if k.crd.Adoption == nil {
		return nil
	}
	return map[string]string{names.AllowDelete: model.OverrideErase}
}

// isRefusedOnlyAsTooLarge reports whether nothing refuses the deletion of an object but the fence's rule on objects that
// are too large for a view. The fence waives that rule for this dry run.
func (t target) isRefusedOnlyAsTooLarge(ctx context.Context, live *objects.Packed) bool {
	options := exactly(live)
	options.DryRun = []string{metav1.DryRunAll}
	return t.InOriginalVersion(live).Delete(ctx, live.GetName(), options) == nil
}

// freeTooLarge annotates and then deletes an object whose delete the fence refuses without the annotation.
func (k *kindRescue) freeTooLarge(ctx context.Context, t target, live *objects.Packed, finalizers []string) error {
	if err := t.RemoveFinalizers(ctx, live, finalizers, k.acceptErasure()); err != nil {
		return err
	}
	// That write had both preconditions, and has changed the resourceVersion.
	options := exactly(live)
	options.Preconditions.ResourceVersion = nil
	return t.InOriginalVersion(live).Delete(context.WithoutCancel(ctx), live.GetName(), options)
}

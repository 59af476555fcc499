package cli

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// objectsPerCheck is how many objects are freed before the rescue looks for the operator again.
const objectsPerCheck = 2000

// freeAll frees the targets. It has the server convert only if some cannot be written without.
func (r *rescue) freeAll(ctx context.Context, targets []target) error {
	var unconverted []target
	err := r.freeEach(ctx, targets, func(t target, err error) {
		if kube.IsConversionFailure(err) {
			unconverted = append(unconverted, t)
		} else {
			r.record(ref(t.saved), err)
		}
	})
	if err != nil || len(unconverted) == 0 {
		return err
	}
	if err := r.convertForWrites(ctx); err != nil {
		return err
	}
	for i := range unconverted {
		unconverted[i].CRD = r.crd
	}
	return r.freeEach(ctx, unconverted, func(t target, err error) { r.record(ref(t.saved), err) })
}

func (r *rescue) freeEach(ctx context.Context, targets []target, done func(target, error)) error {
	first := true
	for part := range slices.Chunk(targets, objectsPerCheck) {
		if !first {
			if err := r.requireOperatorGone(ctx, part); err != nil {
				return err
			}
		}
		first = false
		for i, err := range tryEach(ctx, part, func(t target, live *objects.Object) error { return r.free(ctx, t, live) }) {
			done(part[i], err)
		}
	}
	return nil
}

// free deletes an object and removes the operator's finalizers. The delete comes first, because the
// fence refuses other writes to an object that is stored in an older version.
func (r *rescue) free(ctx context.Context, t target, live *objects.Object) error {
	finalizers := r.operatorFinalizers(live)
	if live.GetDeletionTimestamp() == nil {
		err := whileWebhooksLinger(func() error { return t.deleteExactly(ctx, live) })
		if apierrors.IsForbidden(err) && r.crd.Adoption != nil {
			return r.freeTooLarge(ctx, t, live)
		}
		if err != nil || len(finalizers) == 0 {
			return err
		}
		live, err = t.reread(ctx)
		if err != nil {
			return err
		}
	}
	if len(finalizers) == 0 {
		return skip("it has no finalizer of the gone operator")
	}
	return whileWebhooksLinger(func() error { return t.RemoveFinalizers(ctx, live, finalizers, r.acceptErasure()) })
}

// acceptErasure is the annotation with which the fence lets an object that is too large for a view be
// stored. The object is saved.
func (r *rescue) acceptErasure() map[string]string {
	if r.crd.Adoption == nil {
		return nil
	}
	return map[string]string{names.AllowDelete: model.OverrideErase}
}

// freeTooLarge annotates and then deletes an object whose delete the fence refuses without the annotation.
func (r *rescue) freeTooLarge(ctx context.Context, t target, live *objects.Object) error {
	if err := t.RemoveFinalizers(ctx, live, r.operatorFinalizers(live), r.acceptErasure()); err != nil {
		return err
	}
	// That write had both preconditions, and has changed the resourceVersion.
	options := exactly(live)
	options.Preconditions = &metav1.Preconditions{UID: options.Preconditions.UID}
	return t.InOriginalVersion(live).Delete(ctx, live.GetName(), options)
}

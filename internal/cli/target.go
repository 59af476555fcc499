package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

// target is an object that a command removes, as it was saved.
type target struct {
	objects.Client
	saved *objects.Object
}

func ref(object *objects.Object) string {
	return strings.ToLower(object.GetKind()) + " " + objects.Name(object)
}

func savedOf(targets []target) []*objects.Object {
	all := make([]*objects.Object, len(targets))
	for i, t := range targets {
		all[i] = t.saved
	}
	return all
}

// applyEach is tryEach, and records each outcome.
func (op *operation) applyEach(ctx context.Context, targets []target, apply func(t target, live *objects.Object) error) {
	for i, err := range tryEach(ctx, targets, apply) {
		op.record(ref(targets[i].saved), err)
	}
}

// tryEach reads each target live and, if the backup still holds it, calls apply with what it read.
// Already gone is success.
func tryEach(ctx context.Context, targets []target, apply func(t target, live *objects.Object) error) []error {
	results := slices.Repeat([]error{context.Canceled}, len(targets))
	inParallel(ctx, "Deleting", len(targets), func(i int) {
		results[i] = retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := targets[i].reread(ctx)
			if err != nil {
				return err
			}
			return apply(targets[i], live)
		})
		if apierrors.IsNotFound(results[i]) {
			results[i] = nil
		}
	})
	return results
}

// reread returns the target's original as it is now, unless it is no longer what was saved.
func (t target) reread(ctx context.Context) (*objects.Object, error) {
	live, err := t.InOriginalVersion(t.saved).Get(ctx, t.saved.GetName(), metav1.GetOptions{})
	if err == nil {
		live, err = t.Original(ctx, live)
	}
	switch {
	case err != nil:
		return nil, err
	case live.GetUID() != t.saved.GetUID():
		return nil, skip("it was replaced by a new object of the same name")
	case !equality.Semantic.DeepEqual(authored(live), authored(t.saved)):
		return nil, errors.New("it changed after it was saved; run the command again")
	}
	return live, nil
}

// authored is the part of an object that its author wrote. Controllers keep changing the rest, and a
// restore does not bring that back.
func authored(object *objects.Object) map[string]any {
	content := maps.Clone(object.Object)
	content["metadata"] = []map[string]string{object.GetLabels(), object.GetAnnotations()}
	delete(content, "status")
	return content
}

// deleteExactly deletes the object only if it is still as it was read.
func (t target) deleteExactly(ctx context.Context, live *objects.Object) error {
	return t.InOriginalVersion(live).Delete(ctx, live.GetName(), exactly(live))
}

func exactly(live metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
}

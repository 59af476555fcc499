package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
)

// target is an object that a command removes, as it was saved.
type target struct {
	*objects.Client
	saved *objects.Shelved
}

func ref(object objects.Any) string {
	return strings.ToLower(object.GroupVersionKind().Kind) + " " + objects.Name(object)
}

func savedOf(targets []target) []*objects.Shelved {
	all := make([]*objects.Shelved, len(targets))
	for i, t := range targets {
		all[i] = t.saved
	}
	return all
}

// applyEach is tryEach, and records each outcome.
func (op *operation) applyEach(ctx context.Context, label string, targets []target, apply func(t target, live *objects.Packed) error) {
	task := progress.Start(ctx, label, len(targets))
	defer task.End()
	for i, err := range tryEach(ctx, task, targets, apply) {
		op.record(ref(targets[i].saved), err)
	}
}

// tryEach calls apply with each target as it was saved. Its writes must have preconditions. If they show that the
// object has changed, and the backup still holds it, apply is called again with the live one. Already gone is success.
func tryEach(ctx context.Context, task *progress.Task, targets []target, apply func(t target, live *objects.Packed) error) []error {
	results := slices.Repeat([]error{context.Canceled}, len(targets))
	runSteps(ctx, task, objectsAtOnce, len(targets), func(i int) {
		err := apply(targets[i], targets[i].saved.Open())
		if apierrors.IsConflict(err) {
			err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
				live, err := targets[i].reread(ctx)
				if err != nil {
					return err
				}
				return apply(targets[i], live)
			})
		}
		results[i] = kube.IgnoreNotFound(err)
	})
	return results
}

// reread returns the target's original as it is now, unless it is no longer what was saved.
func (t target) reread(ctx context.Context) (*objects.Packed, error) {
	live, err := t.Read(ctx, t.ResourceOf(t.saved), t.saved.GetNamespace(), t.saved.GetName())
	switch {
	case err != nil:
		return nil, err
	case live.UID != t.saved.GetUID():
		return nil, skip("it was replaced by a new object of the same name")
	case !sameAuthored(live, t.saved.Open()):
		return nil, errors.New("it changed after it was saved; run the command again")
	}
	return live, nil
}

// sameAuthored reports whether two objects agree in what their author wrote. Controllers keep changing the rest, and a
// restore does not bring that back.
func sameAuthored(a, b *objects.Packed) bool {
	first, firstErr := authored(a)
	second, secondErr := authored(b)
	return firstErr == nil && secondErr == nil && equality.Semantic.DeepEqual(first, second)
}

func authored(packed *objects.Packed) (map[string]any, error) {
	object, err := packed.Unpack()
	if err != nil {
		return nil, err
	}
	object.Object["metadata"] = []map[string]string{object.GetLabels(), object.GetAnnotations()}
	delete(object.Object, "status")
	return object.Object, nil
}

// deleteExactly deletes the object only if it is still as it was read.
func (t target) deleteExactly(ctx context.Context, live *objects.Packed) error {
	return t.InOriginalVersion(live).Delete(ctx, live.GetName(), exactly(live))
}

// exactly is the options that delete an object only as it was read. They include what kubectl delete --now sends, since
// the user's own refused uninstall may have put the object on hold. Only a Pod has a grace period, and it keeps its own.
func exactly(live identified) metav1.DeleteOptions {
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if live.GroupVersionKind().GroupKind() != model.PodKind {
		options.GracePeriodSeconds = new(int64(removal.GraceOfNow))
	}
	return options
}

type identified interface {
	metav1.Object
	GroupVersionKind() schema.GroupVersionKind
}

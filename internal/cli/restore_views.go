package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const discardEditsFlag = "discard-view-edits"

var errEditedView = errors.New("it is a view whose content no longer matches the original in its annotation " + names.Original +
	". To take the original all the same, add --" + discardEditsFlag + ". To keep the content as it stands, remove the annotation")

// unview returns the original in the annotation of a view, or of a copy of one.
func unview(object *objects.Packed) (*objects.Packed, *objects.Object, error) {
	packed, origin, err := objects.Unview(object, (*view.Object).AnyOrigin)
	switch {
	case err != nil:
		return nil, nil, err
	case origin == nil:
		return nil, nil, errors.New("it is a view, and its annotation " + names.Original + " is damaged")
	case origin.TooLarge:
		return nil, nil, errors.New("it is a view without its original, and would be incomplete")
	}
	original, err := packed.Unpack()
	return packed, original, err
}

func (s *session) converter(ctx context.Context, crdName string) (*view.Converter, error) {
	crd, err := s.clients.CRDs.Get(ctx, crdName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading CRD %s: %w", crdName, err)
	}
	return view.NewConverter(crd), nil
}

// restoreViews replaces each live object of a CRD that is stored as a view with its original.
func (op *operation) restoreViews(ctx context.Context, crdName string, options restoreOptions) error {
	targets, err := op.storedViews(ctx, crdName)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		return op.stop("No living object of %s is stored as a view.", crdName)
	}
	converter, err := op.converter(ctx, crdName)
	if err != nil {
		return err
	}
	var listed []string
	for _, t := range targets {
		listed = append(listed, objects.Name(t.saved))
	}
	op.plan("Save %s in a file in this folder: %s", text.Count(len(listed), "object"), text.Few(listed))
	op.plan("Replace the content of each with the original in its annotation.")
	if err := op.confirm(ctx); err != nil {
		return err
	}
	if err := op.backUp(ctx, "views", savedOf(targets)); err != nil {
		return err
	}
	op.applyEach(ctx, "Restoring", targets, func(t target, live *objects.Packed) error { return t.putOriginalBack(ctx, live, converter, options) })
	return nil
}

func (op *operation) storedViews(ctx context.Context, crdName string) (targets []target, err error) {
	crd, err := op.reader().CRD(ctx, crdName)
	if err != nil {
		return nil, err
	}
	client := &objects.Client{Clients: op.clients, CRD: crd}
	namespace := op.scope
	err = kube.InAnyVersion(crd, func(resource schema.GroupVersionResource) error {
		targets = nil
		return client.List(resource, metav1.NamespaceAll).Each(ctx, func(object *objects.Packed) {
			inScope := namespace == "" || !crd.Namespaced || object.GetNamespace() == namespace
			if inScope && object.GetDeletionTimestamp() == nil && cluster.MayBeStoredView(crd, object) {
				targets = append(targets, target{Client: client, saved: op.shelf.Add(object)})
			}
		})
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", crdName, err)
	}
	return targets, nil
}

// putOriginalBack replaces a stored view with its original, if a dry run shows that nothing would be lost.
func (t target) putOriginalBack(ctx context.Context, stored *objects.Packed, converter *view.Converter, options restoreOptions) error {
	_, original, err := unview(stored)
	if err != nil {
		return err
	}
	live, err := stored.Unpack()
	if err != nil {
		return err
	}
	if version := original.GroupVersionKind().Version; !slices.Contains(t.CRD.Served, version) {
		return fmt.Errorf("its original is in version %s, which is not served", version)
	}
	if !options.discardEdits && !t.isUnedited(ctx, live, original, converter) {
		return errEditedView
	}
	client := t.InOriginalVersion(original)
	update := metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict, DryRun: []string{metav1.DryRunAll}}
	trial, err := client.Update(ctx, original, update)
	if err != nil {
		return err
	}
	if !objects.Contains(objects.Content(trial), objects.Content(original)) {
		return errors.New("the CRD would not store all of its original; reinstall the operator first")
	}
	update.DryRun = nil
	updated, err := client.Update(ctx, original, update)
	if err != nil || !options.withStatus {
		return err
	}
	return restoreStatus(ctx, client, updated, original)
}

// isUnedited reports whether a stored view still has the content of its original. It tries each version,
// because the view may have been written through any, and then been fitted or converted from there.
func (t target) isUnedited(ctx context.Context, live, original *objects.Object, converter *view.Converter) bool {
	return slices.ContainsFunc(t.CRD.Served, func(version string) bool {
		resource := t.CRD.At(version)
		if written, ok := objects.ViewIn(original, resource.GroupVersion().String(), converter); ok && objects.IsViewOf(live, written, converter) {
			return true
		}
		read, err := t.Clients.Dynamic.Resource(resource).Namespace(live.GetNamespace()).Get(ctx, live.GetName(), metav1.GetOptions{})
		return err == nil && read.GetResourceVersion() == live.GetResourceVersion() && objects.IsViewOf(read, original, converter)
	})
}

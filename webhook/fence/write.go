package fence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/view"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook"
)

// write is one request to a custom resource, in the version of the request.
type write struct {
	operation       admissionv1.Operation
	version         string
	scale           bool
	namespace, name string
	// before is empty for a create, and after is before for a delete.
	before, after *view.Object
	// deleting means that the object is being deleted, or is about to be.
	deleting bool
	// removes means that the API server deletes the object instead of storing it.
	removes bool
	// erasable means that the object carries the override that accepts losing it.
	erasable bool
	// scalesView means that the object behind a scale request is stored in an older version.
	scalesView bool
}

func readWrite(r *webhook.Request) (*write, error) {
	w := &write{operation: r.Operation, version: r.Resource.Version, scale: r.SubResource == "scale"}
	before := r.OldObject.Raw
	after := r.Object.Raw
	if r.Operation == admissionv1.Create {
		before = []byte("{}")
	}
	var options metav1.DeleteOptions
	if r.Operation == admissionv1.Delete {
		after = before
		// Without options the delete is in the background, which the zero value says too.
		_ = json.Unmarshal(r.Options.Raw, &options)
	}
	metadata, err := webhook.MetadataOf(after)
	var beforeErr, afterErr error
	w.before, beforeErr = view.Parse(before)
	w.after, afterErr = view.Parse(after)
	if errors.Join(err, beforeErr, afterErr) != nil {
		return nil, errors.New("cannot read the object in this review")
	}
	// These two policies add a finalizer, so the object is stored once more.
	collects := ptr.Deref(options.PropagationPolicy, metav1.DeletePropagationBackground) != metav1.DeletePropagationBackground ||
		ptr.Deref(options.OrphanDependents, false) //nolint:staticcheck // The API server still honours it.
	w.namespace = metadata.Namespace
	w.name = metadata.Name
	w.deleting = r.Operation == admissionv1.Delete || metadata.DeletionTimestamp != nil
	w.removes = w.deleting && len(metadata.Finalizers) == 0 && !collects
	// By a dry run with preconditions, rescue asks whether anything else would refuse the deletion, before it sets the override.
	isTrial := ptr.Deref(r.DryRun, false) && options.Preconditions != nil && options.Preconditions.ResourceVersion != nil
	w.erasable = isTrial || model.AcceptedBy(metadata.Annotations[names.AllowDelete]).Has(model.Erased)
	return w, nil
}

// annotationObjection refuses to plant or change the view annotation, or returns "". One that the
// converter does not believe may be removed, which is how a stored view gets its original back.
func (w *write) annotationObjection(adoption string) string {
	unchanged := w.before.Annotation() == w.after.Annotation()
	if w.removes || unchanged || w.after.Annotation() == "" && w.before.OriginIn(adoption) == nil {
		return ""
	}
	return "only lifeguard may set, change or remove " + names.Original + ". Read the object again; to create one from a view, use kubectl lifeguard restore"
}

// objection says why a write must not go through the converter, or returns "".
func (w *write) objection(crd *model.CRD, converter *view.Converter, adoption string) string {
	because := fmt.Sprintf("the conversion webhook of %s is gone, and ", crd.Name)
	switch rule, storedIn := w.brokenRule(crd, converter, adoption); rule {
	case crossesVersions:
		return because + "content cannot cross versions without it. " + writeThrough(crd)
	case scalesOlderVersion:
		return because + "the object is stored in an older version. Reinstall the operator to scale it"
	case tooLargeThroughView:
		return because + "the object is too large to be written through a view. " + writeThrough(crd)
	case tooLargeToStore:
		return because + "the object is too large to be stored as a view. To save and remove it: " +
			text.In(w.namespace, "kubectl", "lifeguard", "rescue", crd.Name, w.name)
	case movesToStorageVersion:
		return because + fmt.Sprintf("the object is stored in %s, while any write would store it in %s. "+
			"It can be deleted; to change it, reinstall the operator", storedIn, crd.Storage)
	default:
		return ""
	}
}

// rule is a row of the manual's table that refuses a write.
type rule int

const (
	noRule rule = iota
	crossesVersions
	scalesOlderVersion
	tooLargeThroughView
	tooLargeToStore
	movesToStorageVersion
)

// brokenRule returns the rule that refuses a write and, for movesToStorageVersion, the version that the
// object is stored in. It runs the converter itself to see what would be stored, which spares a second
// webhook on the storage version.
func (w *write) brokenRule(crd *model.CRD, converter *view.Converter, adoption string) (_ rule, storedIn string) {
	if w.removes {
		return noRule, ""
	}
	if w.scale {
		return w.brokenScaleRule(crd), ""
	}
	creates := w.operation == admissionv1.Create
	changes := creates || !bytes.Equal(w.before.Content, w.after.Content)
	// In a mixed CRD every view names its origin, so an object without one is stored in this version.
	storedHere := converter.Mixed && !creates && w.before.OriginIn(adoption) == nil
	if changes && w.version != crd.Storage && !storedHere {
		return crossesVersions, ""
	}
	stored := w.after
	converter.Convert(stored, converter.Storage, adoption)
	origin := stored.OriginIn(adoption)
	if origin == nil {
		return noRule, ""
	}
	return w.brokenViewRule(origin, converter, changes), path.Base(origin.APIVersion)
}

func (w *write) brokenScaleRule(crd *model.CRD) rule {
	switch {
	case w.version != crd.Storage:
		return crossesVersions
	case w.scalesView:
		return scalesOlderVersion
	}
	return noRule
}

// brokenViewRule returns the rule that refuses a write which would store a view.
func (w *write) brokenViewRule(origin *view.Origin, converter *view.Converter, changes bool) rule {
	switch {
	case origin.TooLarge && w.erasable && !changes:
		return noRule
	case origin.TooLarge && origin.APIVersion == converter.Storage:
		return tooLargeThroughView
	case origin.TooLarge:
		return tooLargeToStore
	case changes || !w.deleting:
		return movesToStorageVersion
	}
	return noRule
}

// writeThrough advises a version in which a write needs no conversion.
func writeThrough(crd *model.CRD) string {
	if !slices.Contains(crd.Served, crd.Storage) {
		return "Its storage version is not served, so reinstall the operator"
	}
	return fmt.Sprintf("Write through %s (%s.%s.%s)", crd.Storage, crd.Plural, crd.Storage, crd.Group)
}

package memcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// operation is a request for a kind that is served, while it is carried out.
type operation struct {
	Request
	server   *Server
	store    *store
	kind     kind
	response Response
	// skipsAdmission is for the deletes that kube-apiserver makes directly in its storage.
	skipsAdmission bool
}

func (op *operation) resource() schema.GroupResource { return op.kind.resource.GroupResource() }

func (op *operation) run(ctx context.Context) error {
	switch op.Verb {
	case "get":
		return op.get()
	case "list":
		return op.list()
	case "watch":
		return op.watch(ctx)
	case "create":
		return op.create(ctx)
	case "update":
		return untilFresh(func() error { return op.update(ctx) })
	case "patch":
		return untilFresh(func() error { return op.patch(ctx) })
	case "delete":
		return untilFresh(func() error { return op.delete(ctx, op.Namespace, op.Name) })
	case "deletecollection":
		return op.deleteCollection(ctx)
	}
	return apierrors.NewMethodNotSupported(op.resource(), op.Verb)
}

// untilFresh repeats a write, and so its admission, if the object changed meanwhile. kube-apiserver does the same.
func untilFresh(write func() error) error {
	for {
		if err := write(); !errors.Is(err, errStale) {
			return err
		}
	}
}

func (op *operation) stored(namespace, name string) (*record, error) {
	if found := op.store.get(op.resource(), namespace, name); found != nil {
		return found, nil
	}
	return nil, apierrors.NewNotFound(op.resource(), name)
}

func (op *operation) get() error {
	found, err := op.stored(op.Namespace, op.Name)
	if err == nil {
		op.response.body = found.encodeFor(op.Request)
	}
	return err
}

// selection is the objects that a list, a watch or a deletecollection asks for.
type selection struct {
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func (op *operation) selection() (selection, error) {
	query := op.URL.Query()
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return selection{}, apierrors.NewBadRequest(err.Error())
	}
	return selection{namespace: op.Namespace, labels: byLabel, fields: byField}, nil
}

func (s selection) has(object *record) bool {
	if object == nil || s.namespace != "" && object.GetNamespace() != s.namespace {
		return false
	}
	values := fields.Set{}
	for _, requirement := range s.fields.Requirements() {
		values[requirement.Field], _, _ = unstructured.NestedString(object.Object, strings.Split(requirement.Field, ".")...)
	}
	return s.fields.Matches(values) && (s.labels.Empty() || s.labels.Matches(labels.Set(object.GetLabels())))
}

// list gives every page of one list from the revision of the first. A continue token is "REVISION,LAST KEY".
func (op *operation) list() error {
	selected, err := op.selection()
	if err != nil {
		return err
	}
	query := op.URL.Query()
	revision, lastKey := op.store.revision(), ""
	if token := query.Get("continue"); token != "" {
		if _, err := fmt.Sscanf(token, "%d,%s", &revision, &lastKey); err != nil {
			return apierrors.NewBadRequest("the continue token is not valid: " + err.Error())
		}
	}
	items := op.store.listBefore(op.resource(), func(w *write) bool { return w.revision > revision })
	items = slices.DeleteFunc(items, func(item *record) bool { return item.key() <= lastKey || !selected.has(item) })

	page := metav1.ListMeta{ResourceVersion: strconv.FormatInt(revision, 10)}
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && len(items) > limit {
		if selected.labels.Empty() && selected.fields.Empty() {
			page.RemainingItemCount = new(int64(len(items) - limit))
		}
		items = items[:limit]
		page.Continue = fmt.Sprintf("%d,%s", revision, items[limit-1].key())
	}
	op.response.body = op.encodeList(page, items)
	return nil
}

func (op *operation) encodeList(page metav1.ListMeta, items []*record) []byte {
	apiVersion, itemKind := op.kind.gvk().ToAPIVersionAndKind()
	if op.metadataOnly {
		apiVersion, itemKind = metav1.SchemeGroupVersion.String(), "PartialObjectMetadata"
	}
	encoded := make([][]byte, len(items))
	for i, item := range items {
		encoded[i] = item.encodeFor(op.Request)
	}
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":"%sList","metadata":%s,"items":[%s]}`,
		apiVersion, itemKind, mustEncode(page), bytes.Join(encoded, []byte(",")))
}

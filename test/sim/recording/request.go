package recording

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
)

var paths = apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// readWrite describes a request that is no read, and leaves its body to be read again.
func readWrite(r *http.Request) (Write, error) {
	info, err := paths.NewRequestInfo(r)
	if err != nil {
		return Write{}, err
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Write{}, err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	w := Write{Verb: info.Verb, Resource: schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}.String(), Name: info.Name}
	if w.Resource != "namespaces" {
		w.Namespace = info.Namespace
	}
	switch w.Verb {
	case "delete":
		err = w.readOptions(body)
	case "create", "update":
		err = w.readObject(body)
	case "patch":
		if r.Header.Get("Content-Type") == string(types.ApplyPatchType) {
			w.Verb = "apply"
		}
	}
	if err != nil {
		return w, fmt.Errorf("reading the body of %s: %w", w, err)
	}
	return w, nil
}

func (w *Write) readOptions(body []byte) error {
	options := &metav1.DeleteOptions{}
	var err error
	switch {
	case json.Valid(body):
		err = json.Unmarshal(body, options)
	case len(body) > 0:
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, options)
	}
	w.Propagation = string(ptr.Deref(options.PropagationPolicy, ""))
	if options.GracePeriodSeconds != nil {
		w.GracePeriod = strconv.FormatInt(*options.GracePeriodSeconds, 10)
	}
	return err
}

func (w *Write) readObject(body []byte) error {
	var object metav1.Object = &metav1.PartialObjectMetadata{}
	if json.Unmarshal(body, object) != nil {
		typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
		if err != nil {
			return err
		}
		object = typed.(metav1.Object)
	}
	w.Name = cmp.Or(w.Name, object.GetName())
	if w.IsRecord() {
		w.Status = object.GetLabels()["status"]
	}
	return nil
}

// anonymous returns the write with the Placeholder for an operator's name, and whether it concerns that operator.
func (w Write) anonymous(operator string) (Write, bool) {
	words := strings.FieldsFunc(w.Namespace+"."+w.Name, func(r rune) bool { return r == '.' || r == '-' })
	w.Namespace = strings.ReplaceAll(w.Namespace, operator, Placeholder)
	w.Name = strings.ReplaceAll(w.Name, operator, Placeholder)
	// The ConfigMap that keeps a source from being empty is named after the operator too.
	return w, sets.New(words...).Has(operator) && w.Namespace != metav1.NamespaceDefault
}

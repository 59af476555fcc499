package release

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// maxDocument is above the 3 MiB that the API server accepts in one request.
	maxDocument = 4 << 20
	// maxIndicators bounds the parser's memory, which is some 200 bytes for each node, however short.
	maxIndicators = 250_000
)

// Kinds that the guard treats specially.
var (
	CRDKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	ServiceKind   = schema.GroupKind{Kind: "Service"}
	NamespaceKind = schema.GroupKind{Kind: "Namespace"}
)

// Object is one object that a record names.
type Object struct {
	schema.GroupKind
	// Namespace is the release's where the manifest gives none, also for a cluster-scoped kind.
	Namespace string
	Name      string
}

// IsWebhookConfiguration reports whether only an admission policy can protect the object.
func (o Object) IsWebhookConfiguration() bool {
	return o.Group == "admissionregistration.k8s.io" && strings.HasSuffix(o.Kind, "WebhookConfiguration")
}

// IsAdmissionPolicy reports whether the API server exempts the object from all admission.
func (o Object) IsAdmissionPolicy() bool {
	return o.Group == "admissionregistration.k8s.io" && strings.Contains(o.Kind, "AdmissionPolicy")
}

// Contents is what a record's YAML says.
type Contents struct {
	// Deleted is what an uninstall deletes: the manifest without what it keeps.
	Deleted []Object
	// ShippedCRDs are the CRDs in the manifest, in hooks or under crds/.
	ShippedCRDs sets.Set[string]
	// PreDeleteHooks are the objects that Helm creates before it deletes anything, in its order.
	PreDeleteHooks []Object
}

type header struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name        string `yaml:"name"`
		Namespace   string `yaml:"namespace"`
		Annotations struct {
			Policy *string `yaml:"helm.sh/resource-policy"`
		} `yaml:"annotations"`
	} `yaml:"metadata"`
}

// Contents parses the manifest, the hooks and the chart's crds/ folder.
func (r *Record) Contents() (Contents, error) {
	contents := Contents{ShippedCRDs: sets.New[string]()}
	read := func(part, source string, into func(Object, bool)) error {
		return r.parse(part, source, func(object Object, kept bool) {
			if object.GroupKind == CRDKind {
				contents.ShippedCRDs.Insert(object.Name)
			}
			into(object, kept)
		})
	}
	err := read("manifest", r.Manifest, func(object Object, kept bool) {
		if !kept {
			contents.Deleted = append(contents.Deleted, object)
		}
	})
	byWeight := func(a, b hook) int { return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name)) }
	for _, h := range slices.SortedStableFunc(slices.Values(r.Hooks), byWeight) {
		err = cmp.Or(err, read("hooks", h.Manifest, func(object Object, _ bool) {
			if h.preDelete() {
				contents.PreDeleteHooks = append(contents.PreDeleteHooks, object)
			}
		}))
	}
	for _, file := range r.Chart.Files {
		if isCRDFile(file.Name) {
			err = cmp.Or(err, read("crds folder", string(file.Data), func(Object, bool) {}))
		}
	}
	return contents, err
}

func isCRDFile(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return strings.HasPrefix(name, "crds/") && (extension == ".yaml" || extension == ".yml" || extension == ".json")
}

func (r *Record) parse(part, source string, visit func(object Object, kept bool)) error {
	for number := 1; source != ""; number++ {
		var document string
		// Helm splits at any line that starts with three dashes, whatever follows them.
		document, source, _ = strings.Cut(source, "\n---")
		if number > maxList {
			return fmt.Errorf("%w: its %s has over %d documents", ErrCorrupt, part, maxList)
		}
		// A CRD's schema is nearly all of a chart, and nothing in a spec matters here.
		head, _, hasSpec := strings.Cut(document, "\nspec:")
		top, err := parseDocument(head)
		if hasSpec && (err != nil || top.APIVersion == "" || top.Kind == "" || top.Metadata.Name == "") {
			top, err = parseDocument(document)
		}
		if err != nil {
			return fmt.Errorf("%w: document %d of its %s %w", ErrCorrupt, number, part, err)
		}
		items := top.Items
		if len(items) == 0 {
			items = []header{top.header}
		}
		for _, item := range items {
			if item.Kind != "" && item.Metadata.Name != "" {
				// Helm deletes nothing that has the annotation, whatever its value, and looks for it
				// on a List rather than on its items.
				visit(Object{
					GroupKind: schema.FromAPIVersionAndKind(item.APIVersion, item.Kind).GroupKind(),
					Namespace: cmp.Or(item.Metadata.Namespace, r.Namespace),
					Name:      item.Metadata.Name,
				}, top.Metadata.Annotations.Policy != nil)
			}
		}
	}
	return nil
}

// document is an object, or a List of them.
type document struct {
	header `yaml:",inline"`
	Items  []header `yaml:"items"`
}

func parseDocument(source string) (parsed document, err error) {
	indicators := 0
	for _, indicator := range []string{",", ":", "-", "[", "{", "?"} {
		indicators += strings.Count(source, indicator)
	}
	if len(source) > maxDocument || indicators > maxIndicators {
		return parsed, fmt.Errorf("is over %d MiB or %d nodes", maxDocument>>20, maxIndicators)
	}
	// The parser's own error would quote the document.
	if yaml.Unmarshal([]byte(source), &parsed) != nil {
		return parsed, errors.New("is not a Kubernetes object in YAML")
	}
	return parsed, nil
}

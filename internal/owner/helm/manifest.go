package helm

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v2"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

const (
	// maxDocument is above the 3 MiB that the API server accepts in one request.
	maxDocument = 4 << 20
	// maxIndicators bounds the parser's memory, which is some 200 bytes for each node, however short.
	maxIndicators = 250_000
)

// Contents is what a record's YAML says.
type Contents struct {
	// Deleted is what an uninstall deletes, and Kept the rest of the manifest. An object has the
	// release's namespace where the manifest gives none, also if its kind is cluster-scoped.
	Deleted, Kept []model.ObjectRef
	// ShippedCRDs are the CRDs in the manifest, in hooks or under crds/.
	ShippedCRDs sets.Set[string]
	// HasSubcharts means that more CRDs may be shipped: a record lacks its subcharts' crds/ folders.
	HasSubcharts bool
	Hooks        []Hook

	// documents are those of the manifest that an upgrade looks into.
	documents []excerpt
}

// excerpt is the text of a document that has a CRD, or a workload, a Service, a role or a binding.
type excerpt struct {
	source       string
	crd          string
	grantsOrRuns bool
}

// keep notes a document that an upgrade looks into. The items of a List share one.
func (c *Contents) keep(e entry) {
	switch last := len(c.documents) - 1; {
	case e.GroupKind == model.CRDKind:
		c.documents = append(c.documents, excerpt{source: e.document, crd: e.Name})
	case !e.IsWorkload() && e.GroupKind != model.ServiceKind && e.Group != rbacv1.GroupName:
	case last < 0 || !c.documents[last].grantsOrRuns || c.documents[last].source != e.document:
		c.documents = append(c.documents, excerpt{source: e.document, grantsOrRuns: true})
	}
}

type header struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name         string `yaml:"name"`
		GenerateName string `yaml:"generateName"`
		Namespace    string `yaml:"namespace"`
		Annotations  struct {
			Policy *string `yaml:"helm.sh/resource-policy"`
		} `yaml:"annotations"`
	} `yaml:"metadata"`
}

// entry is an object as a document states it.
type entry struct {
	model.ObjectRef
	generated, kept bool
	document        string
}

// subchartSource finds a document of a subchart. Helm starts each with the path of its template.
var subchartSource = regexp.MustCompile(`(?m)^# Source: [^/\n]+/charts/`)

// Contents parses the manifest, the hooks and the chart's crds/ folder.
func (r *Record) Contents() (Contents, error) {
	contents := Contents{ShippedCRDs: sets.New[string](), HasSubcharts: subchartSource.MatchString(r.Manifest)}
	read := func(part, source string, into func(entry)) error {
		return r.parse(part, source, func(e entry) {
			if e.GroupKind == model.CRDKind {
				contents.ShippedCRDs.Insert(e.Name)
			}
			into(e)
		})
	}
	err := read("manifest", r.Manifest, func(e entry) {
		contents.keep(e)
		if e.kept || e.generated {
			contents.Kept = append(contents.Kept, e.ObjectRef)
		} else {
			contents.Deleted = append(contents.Deleted, e.ObjectRef)
		}
	})
	for _, h := range r.Hooks {
		err = cmp.Or(err, read("hooks", h.Manifest, func(e entry) {
			contents.Hooks = append(contents.Hooks, Hook{ObjectRef: e.ObjectRef, Generated: e.generated, Events: h.Events, Running: r.running(h), Replaced: h.replaced()})
		}))
	}
	for _, file := range r.Chart.Files {
		if isCRDFile(file.Name) {
			err = cmp.Or(err, read("crds folder", string(file.Data), func(entry) {}))
		}
	}
	return contents, err
}

func isCRDFile(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return strings.HasPrefix(name, "crds/") && (extension == ".yaml" || extension == ".yml" || extension == ".json")
}

func (r *Record) parse(part, source string, visit func(entry)) error {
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
		for _, e := range top.entries(r.Namespace) {
			e.document = document
			visit(e)
		}
	}
	return nil
}

// entries returns the objects that a document states.
func (d document) entries(defaultNamespace string) []entry {
	items := d.Items
	if len(items) == 0 {
		items = []header{d.header}
	}
	var entries []entry
	for _, item := range items {
		name := cmp.Or(item.Metadata.Name, item.Metadata.GenerateName)
		if item.Kind == "" || name == "" {
			continue
		}
		entries = append(entries, entry{
			ObjectRef: model.ObjectRef{
				GroupKind: schema.FromAPIVersionAndKind(item.APIVersion, item.Kind).GroupKind(),
				Namespace: cmp.Or(item.Metadata.Namespace, defaultNamespace),
				Name:      name,
			},
			generated: item.Metadata.Name == "",
			// Helm deletes nothing that has the annotation, whatever its value, and looks for it on
			// a List rather than on its items.
			kept: d.Metadata.Annotations.Policy != nil,
		})
	}
	return entries
}

// document is an object, or a List of them.
type document struct {
	header `yaml:",inline"`
	Items  []header `yaml:"items"`
}

var errNotAnObject = errors.New("is not a Kubernetes object in YAML")

func checkSize(source string) error {
	indicators := 0
	for _, indicator := range []string{",", ":", "-", "[", "{", "?"} {
		indicators += strings.Count(source, indicator)
	}
	if len(source) > maxDocument || indicators > maxIndicators {
		return fmt.Errorf("is over %d MiB or %d nodes", maxDocument>>20, maxIndicators)
	}
	return nil
}

func parseDocument(source string) (parsed document, err error) {
	if err := checkSize(source); err != nil {
		return parsed, err
	}
	// The parser's own error would quote the document.
	if yaml.Unmarshal([]byte(source), &parsed) != nil {
		return parsed, errNotAnObject
	}
	return parsed, nil
}

// Ships says whether the chart ships a CRD.
func (r *Record) Ships(crd string) model.State {
	contents, err := r.Contents()
	switch {
	case contents.ShippedCRDs.Has(crd):
		return model.Present
	case err != nil || contents.HasSubcharts:
		return model.Unobserved
	}
	return model.Absent
}

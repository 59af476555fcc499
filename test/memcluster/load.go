package memcluster

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// Load stores the objects of YAML documents as they are, in order and without admission. So a test can give them a
// status, a UID, managed fields, and times of creation and deletion. It replaces an object that exists, creates missing
// Namespaces, and finds the UID for an owner reference that has none.
func (c *Cluster) Load(documents ...string) {
	c.t.Helper()
	c.LoadInto("default", documents...)
}

// LoadInto is Load with another namespace for the objects that state none.
func (c *Cluster) LoadInto(namespace string, documents ...string) {
	c.t.Helper()
	objects, err := Parse(documents...)
	if err != nil {
		c.t.Fatal(err)
	}
	for _, object := range objects {
		if err := untilFresh(func() error { return c.load(namespace, object) }); err != nil {
			c.t.Fatalf("loading %s %s: %v", object.GetKind(), object.GetName(), err)
		}
	}
}

// Parse reads the objects of YAML documents. Each string may hold several.
func Parse(documents ...string) ([]*unstructured.Unstructured, error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.Join(documents, "\n---\n"))))
	var objects []*unstructured.Unstructured
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		object := &unstructured.Unstructured{}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err == nil {
			err = utiljson.Unmarshal(document, &object.Object)
		}
		if err != nil {
			return nil, fmt.Errorf("reading YAML document %d: %w", len(objects)+1, err)
		}
		if len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

func (c *Cluster) load(defaultNamespace string, given *unstructured.Unstructured) error {
	k, served := findKind(c.kinds(), func(k kind) bool { return k.gvk() == given.GroupVersionKind() })
	if !served {
		return fmt.Errorf("%s is not served", given.GroupVersionKind())
	}
	object, err := decodeObject(mustEncode(given.Object), k.gvk())
	if err != nil {
		return err
	}
	object.SetNamespace("")
	if k.namespaced {
		object.SetNamespace(cmp.Or(given.GetNamespace(), defaultNamespace))
		c.ensureNamespace(object.GetNamespace())
	}
	if err := c.resolveOwners(object); err != nil {
		return err
	}
	old := c.store.get(k.resource.GroupResource(), object.GetNamespace(), object.GetName())
	if old != nil && object.GetUID() == "" {
		object.SetUID(old.GetUID())
	}
	c.initialize(k, object)
	_, err = c.write("", k.resource.GroupResource(), old, object)
	return err
}

func (c *Cluster) ensureNamespace(name string) {
	c.t.Helper()
	if c.store.get(namespaces, "", name) == nil {
		c.Load(fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %q}", name))
	}
}

func (c *Cluster) resolveOwners(object *unstructured.Unstructured) error {
	references := object.GetOwnerReferences()
	for i, reference := range references {
		if reference.UID != "" {
			continue
		}
		wanted := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		k, _ := findKind(c.kinds(), func(k kind) bool { return k.gvk() == wanted })
		owner := cmp.Or(
			c.store.get(k.resource.GroupResource(), object.GetNamespace(), reference.Name),
			c.store.get(k.resource.GroupResource(), "", reference.Name))
		if owner == nil {
			return fmt.Errorf("its owner %s %s has no UID and does not exist", reference.Kind, reference.Name)
		}
		references[i].UID = owner.GetUID()
	}
	object.SetOwnerReferences(references)
	return nil
}

// write changes the store, and keeps the APIServices in step with the CRDs.
func (c *Cluster) write(user string, resource schema.GroupResource, before *record, after *unstructured.Unstructured) (*record, error) {
	stored, err := c.store.swap(user, resource, before, after)
	if err == nil && resource == crds {
		c.followCRD(cmp.Or(stored, before).GetName())
	}
	return stored, err
}

// Get returns a copy of an object, or nil, without a request. The resource is, for example, "deployments.apps".
func (c *Cluster) Get(resource, namespace, name string) *unstructured.Unstructured {
	if found := c.store.get(schema.ParseGroupResource(resource), namespace, name); found != nil {
		return found.DeepCopy()
	}
	return nil
}

// List returns copies of a resource's objects in all namespaces, without a request.
func (c *Cluster) List(resource string) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, found := range c.store.list(schema.ParseGroupResource(resource)) {
		objects = append(objects, found.DeepCopy())
	}
	return objects
}

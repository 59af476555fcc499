package memtest

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

// resource is an entry of the API's discovery.
type resource struct {
	metav1.APIResource
	schema.GroupVersion
}

// findResource returns the first served resource that matches, preferred versions first.
func (c *Cluster) findResource(what string, matches func(resource) bool) (resource, error) {
	// Discovery is read again only for a kind that is new, since it takes a request for each API group.
	for _, isFresh := range []bool{false, true} {
		if isFresh {
			*c.resources = c.discover()
		}
		if i := slices.IndexFunc(*c.resources, matches); i >= 0 {
			return (*c.resources)[i], nil
		}
	}
	return resource{}, apierrors.NewNotFound(schema.GroupResource{Resource: "resource type"}, what)
}

func (c *Cluster) discover() []resource {
	_, lists, err := c.Clients.ServerGroupsAndResources()
	harness.Check(c, err)
	var all []resource
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		harness.Check(c, err)
		for _, entry := range list.APIResources {
			if !strings.Contains(entry.Name, "/") {
				all = append(all, resource{entry, version})
			}
		}
	}
	return all
}

var shortNames = map[string]string{"crd": "customresourcedefinitions", "pvc": "persistentvolumeclaims"}

// resourceNamed takes a kind or a plural, with or without its group, as kubectl does.
func (c *Cluster) resourceNamed(typed string) (resource, error) {
	name, group, hasGroup := strings.Cut(typed, ".")
	return c.findResource(typed, func(r resource) bool {
		isNamed := r.Name == name || r.Name == shortNames[name] || strings.EqualFold(r.Kind, name)
		return isNamed && (!hasGroup || r.GroupVersion.Group == group)
	})
}

func (r resource) in(client dynamic.Interface, namespace string) dynamic.ResourceInterface {
	if !r.Namespaced {
		namespace = ""
	}
	return client.Resource(r.WithResource(r.Name)).Namespace(namespace)
}

// locate returns the client for an object's resource. It gives the object a default namespace if it needs one.
func (c *Cluster) locate(client dynamic.Interface, object *objects.Object, namespace string) (dynamic.ResourceInterface, error) {
	kind := object.GroupVersionKind()
	found, err := c.findResource(kind.String(), func(r resource) bool { return r.WithKind(r.Kind) == kind })
	switch {
	case err != nil:
		return nil, err
	case !found.Namespaced:
		object.SetNamespace("")
	case object.GetNamespace() == "":
		object.SetNamespace(namespace)
	}
	return found.in(client, object.GetNamespace()), nil
}

// Parse returns the objects of some manifests, and the items of any List among them.
func (c *Cluster) Parse(manifests ...string) []*objects.Object {
	c.Helper()
	documents, err := memcluster.Parse(manifests...)
	harness.Check(c, err)
	var all []*objects.Object
	for _, object := range documents {
		items, isList := object.Object["items"].([]any)
		if !isList {
			all = append(all, object)
		}
		for _, item := range items {
			all = append(all, &objects.Object{Object: item.(map[string]any)})
		}
	}
	return all
}

// put creates an object, or merges it into the one that exists.
func (c *Cluster) put(client dynamic.Interface, object *objects.Object, namespace string) error {
	located, err := c.locate(client, object, namespace)
	if err != nil {
		return err
	}
	_, err = located.Create(c.Context(), object, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	patch, err := object.MarshalJSON()
	if err == nil {
		_, err = located.Patch(c.Context(), object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

// Apply creates or changes objects, and lets lifeguard notice them.
func (c *Cluster) Apply(manifests ...string) {
	c.Helper()
	for _, object := range c.Parse(manifests...) {
		harness.Check(c, c.put(c.Clients.Dynamic, object, metav1.NamespaceDefault))
	}
	Settle()
}

// Find returns the object "RESOURCE/NAME", or nil if there is none. A cluster-scoped resource ignores the namespace.
func (c *Cluster) Find(namespace, object string) *objects.Object {
	c.Helper()
	typed, name, _ := strings.Cut(object, "/")
	kind, err := c.resourceNamed(typed)
	var found *objects.Object
	if err == nil {
		found, err = kind.in(c.Clients.Dynamic, namespace).Get(c.Context(), name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	harness.Check(c, err)
	return found
}

// Get is Find for an object that must exist.
func (c *Cluster) Get(namespace, object string) *objects.Object {
	c.Helper()
	found := c.Find(namespace, object)
	harness.Check(c, harness.Unless(found != nil, "there is no %s in namespace %q", object, namespace))
	return found
}

// List returns the objects of a resource in all namespaces, by "NAMESPACE/NAME" or by name.
func (c *Cluster) List(typed string) map[string]*objects.Object {
	c.Helper()
	kind, err := c.resourceNamed(typed)
	harness.Check(c, err)
	list, err := kind.in(c.Clients.Dynamic, metav1.NamespaceAll).List(c.Context(), metav1.ListOptions{})
	harness.Check(c, err)
	byName := map[string]*objects.Object{}
	for _, object := range list.Items {
		byName[strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")] = &object
	}
	return byName
}

// ChildOf returns the metadata of an object that live objects own. The first owner is its controller.
func (c *Cluster) ChildOf(namespace string, owners ...string) string {
	c.Helper()
	var references []string
	for i, name := range owners {
		owner := c.Get(namespace, name)
		references = append(references, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: %t}",
			owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID(), i == 0))
	}
	return ", ownerReferences: [" + strings.Join(references, ", ") + "]"
}

// Finalize removes every finalizer of an object, as its operator would.
func (c *Cluster) Finalize(namespace, object string) {
	c.Helper()
	c.Kubectl("patch", object, "-n", namespace, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`).OK()
}

package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// tool is what installed an operator, and the name of its recordings.
type tool string

const (
	helm3   tool = "helm3"
	helm4   tool = "helm4"
	kubectl tool = "kubectl"
	argoCD  tool = "argocd"
	flux    tool = "flux"
)

func (t tool) isHelm() bool       { return t == helm3 || t == helm4 }
func (t tool) isController() bool { return t == argoCD || t == flux }

// ref names an object. Its resource is, for example, "deployments.apps".
type ref struct{ resource, namespace, name string }

func refOf(object *unstructured.Unstructured) ref {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return ref{resource.GroupResource().String(), object.GetNamespace(), object.GetName()}
}

func targetOf(write recording.Write) ref { return ref{write.Resource, write.Namespace, write.Name} }

func (r ref) String() string {
	return strings.Split(r.resource, ".")[0] + "/" + r.name
}

// in returns the client for the object's collection.
func (r ref) in(client dynamic.Interface) dynamic.ResourceInterface {
	resource := schema.ParseGroupResource(r.resource).WithVersion("v1")
	if resource.Group == argoCDGroup {
		resource.Version = "v1alpha1"
	}
	return client.Resource(resource).Namespace(r.namespace)
}

// operator is one installation of the recorded operator. Its custom resources are widgets, each with a finalizer.
// One goroutine at a time acts on it.
type operator struct {
	world *world
	dice  dice
	name  string
	tool  tool
	// user removes it. Several operators may have the same.
	user string
	// objects are the manifests with their tool's marks, by their keys in the bundle.
	objects map[string]*unstructured.Unstructured
	// charts are the manifests of each Helm revision, the first at index 0.
	charts   []standin.Bundle
	widgets  int
	attempts []*attempt

	// probes are dry runs, which other goroutines send.
	probing sync.Mutex
	probes  []*attempt
}

// install adds an operator that was installed long ago, so that no rule for new releases applies.
func (w *world) install(t tool, user string) *operator {
	w.t.Helper()
	name := fmt.Sprintf("op%02d", len(w.operators)+1)
	o := &operator{world: w, dice: w.dice(name), name: name, tool: t, user: user, objects: map[string]*unstructured.Unstructured{}}
	w.operators = append(w.operators, o)
	for _, manifest := range recording.Operator(name) {
		parsed, err := memcluster.Parse(manifest.YAML)
		harness.Check(w.t, err)
		object := parsed[0]
		o.objects[manifest.Key] = object
		if t.isHelm() && manifest.Key != "namespace" {
			o.markForHelm(object)
		}
		o.markForController(object)
		old := object.DeepCopy()
		old.SetCreationTimestamp(metav1.NewTime(time.Now().AddDate(0, -1, 0)))
		o.load(old)
	}
	if t.isHelm() {
		o.installRelease()
	}
	if t.isController() {
		o.installOwner()
	}
	return o
}

func (o *operator) load(object *unstructured.Unstructured) {
	manifest, err := yaml.Marshal(object.Object)
	harness.Check(o.world.t, err)
	o.world.cluster.Load(string(manifest))
}

func (o *operator) ref(key string) ref { return refOf(o.objects[key]) }

func (o *operator) get(r ref) *unstructured.Unstructured {
	return o.world.cluster.Get(r.resource, r.namespace, r.name)
}

// has reports whether an object exists, and is not being deleted.
func (o *operator) has(r ref) bool {
	object := o.get(r)
	return object != nil && object.GetDeletionTimestamp() == nil
}

// neededKeys are those of the objects without which the operator cannot finalize a widget.
var neededKeys = []string{"namespace", "crd", "account", "cluster role", "cluster binding", "config", "deployment"}

// partKeys are those of the objects that a refusal keeps.
var partKeys = slices.Concat(neededKeys, []string{"empty crd", "service", "webhook"})

// isAmong reports whether a write is to the object of one of some keys.
func (o *operator) isAmong(keys []string, s *sent) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return o.ref(key) == targetOf(s.Write) })
}

func (o *operator) isRunning() bool {
	return !slices.ContainsFunc(neededKeys, func(key string) bool { return !o.has(o.ref(key)) })
}

func (o *operator) note(format string, args ...any) { o.world.trace.note(o.name, format, args...) }

// editor is the user who makes widgets, sets overrides and edits Applications. Lifeguard judges none of that.
const editor = "editor"

// patch merges JSON into an object, if it exists.
func (o *operator) patch(d dice, r ref, patch string) {
	_, _ = r.in(o.world.client(d, editor)).Patch(context.Background(), r.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
}

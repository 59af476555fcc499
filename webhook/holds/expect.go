package holds

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

const (
	// uncountedLife is the Life of a hold that cannot tell when Helm has ended.
	uncountedLife = 2 * time.Minute
	// shortTail covers a request that the API server puts through admission a second time.
	shortTail = time.Second
	// longTail covers the objects that no webhook sees. Helm deletes the kinds that it does not know last, and
	// Helm 3 does not know webhook configurations.
	longTail = 50 * time.Second

	maxHooks = 4
	// maxUnseen is how many resources a hold keeps when there is no room for its objects.
	maxUnseen = 16
	// maxKey is above the longest namespace, kind and name that the API server accepts.
	maxKey = 400
)

// Write is Helm's write of a record during an uninstall. It announces the requests that follow.
type Write struct {
	Subject
	Stored   helm.Stored
	Record   *helm.Record
	Contents helm.Contents
	// Registered are the releases whose objects reach the webhook, among those that the manifest's
	// objects are known to name.
	Registered []model.Owner
	// IsRegistered reports whether the webhook has a rule for a resource.
	IsRegistered func(schema.GroupResource) bool
	// ReachesWebhook reports whether the creation of a hook does.
	ReachesWebhook func(helm.Hook) bool
	// ResourceOf gives the resource of an object's kind.
	ResourceOf func(model.ObjectRef) schema.GroupResource
}

// ExpectAnything is the hold for a write that could not be read.
func ExpectAnything(subject Subject) Entry {
	return Entry{Subject: subject, Life: uncountedLife, AnyHook: true, ObjectsInPolicy: true}
}

// Expect is the hold for the requests that follow a write. Helm writes the record before each hook, and
// stops if it cannot create that. It writes it once more before it deletes the manifest.
func Expect(w Write) Entry {
	digest := sha256.Sum256(w.Stored.Value)
	hold := Entry{Subject: w.Subject, Counted: true, Tail: shortTail, Writes: []string{fmt.Sprintf("%x", digest[:6])}}
	for _, hook := range w.Contents.Hooks {
		if key := hookKey(hook); hook.Running && len(key) <= maxKey && len(hold.Hooks) < maxHooks {
			hold.Hooks = append(hold.Hooks, key)
			if resource := w.ResourceOf(hook.ObjectRef); !w.ReachesWebhook(hook) && isValid(resource) {
				hold.HooksInPolicy = true
				hold.HookResources = union(hold.HookResources, resource.String())
			}
		}
	}
	if len(hold.Hooks) == 0 {
		hold.expectDeletes(w)
	}
	return hold
}

func hookKey(hook helm.Hook) string {
	if hook.Generated {
		return objectKey(hook.Namespace, hook.Kind, hook.Name+generatedSuffix)
	}
	return objectKey(hook.Namespace, hook.Kind, hook.Name)
}

// generatedSuffix stands for the end of a generated name.
const generatedSuffix = "*"

func (e *Entry) expectDeletes(w Write) {
	helm4 := w.Record.ApplyMethod != ""
	if !helm4 && !w.Stored.ByNewerHelm() {
		e.Purges = 1
	}
	e.ObjectsInPolicy = true
	for _, id := range w.Registered {
		e.Registered = append(e.Registered, id.String())
	}
	e.Objects = map[string]Awaited{}
	resources := sets.New[string]()
	unseen := sets.New[string]()
	for _, object := range w.Contents.Deleted {
		key := objectKey(object.Namespace, object.Kind, object.Name)
		resource := w.ResourceOf(object)
		switch {
		case object.IsAdmissionPolicy() || len(key) > maxKey || !isValid(resource):
			// Nothing can refuse the first, and the others cannot exist.
		case object.IsWebhookConfiguration():
			e.Objects[key] = Awaited{}
			if !helm4 {
				e.Tail = longTail
			}
		case !w.IsRegistered(resource):
			e.Objects[key] = Awaited{}
			e.Tail = longTail
			unseen.Insert(resource.String())
		default:
			e.Objects[key] = Awaited{Deletes: e.Objects[key].Deletes + 1}
			resources.Insert(resource.String())
		}
	}
	e.Resources = sets.List(resources)
	e.Unseen = sets.List(unseen)
}

func union(sorted []string, more ...string) []string {
	return sets.List(sets.New(sorted...).Insert(more...))
}

// isValid reports whether a resource could exist. A forged record must not make the policy invalid.
func isValid(resource schema.GroupResource) bool {
	validGroup := resource.Group == "" || len(validation.IsDNS1123Subdomain(resource.Group)) == 0
	return validGroup && len(validation.IsDNS1123Label(resource.Resource)) == 0
}

// merged adds what another write announces to an earlier hold. Both runs of Helm may be at work.
func (e Entry) merged(next Entry) Entry {
	const rememberedWrites = 8
	if len(next.Writes) > 0 && slices.Contains(e.Writes, next.Writes[0]) {
		return e
	}
	e.Writes = slices.Concat(next.Writes, e.Writes[:min(len(e.Writes), rememberedWrites)])
	e.Counted = e.Counted && next.Counted
	e.AnyHook = e.AnyHook || next.AnyHook
	e.Life = max(e.Life, next.Life)
	e.Tail = max(e.Tail, next.Tail)
	e.Purges += next.Purges
	e.Hooks = slices.Concat(next.Hooks, e.Hooks[:min(len(e.Hooks), 2*maxHooks)])
	e.Resources = union(e.Resources, next.Resources...)
	e.Unseen = union(e.Unseen, next.Unseen...)
	e.HookResources = union(e.HookResources, next.HookResources...)
	if next.Objects != nil {
		e.Registered = next.Registered
	}
	objects := map[string]Awaited{}
	for _, part := range []map[string]Awaited{e.Objects, next.Objects} {
		for key, awaited := range part {
			objects[key] = Awaited{Deletes: objects[key].Deletes + awaited.Deletes}
		}
	}
	e.Objects = objects
	return e
}

// uncounted is the hold without its list of objects, for when there is no room for that.
func (e Entry) uncounted() Entry {
	e.Counted = false
	e.Life = uncountedLife
	e.Objects = nil
	e.Resources = nil
	e.Unseen = e.Unseen[:min(len(e.Unseen), maxUnseen)]
	e.Registered = nil
	return e
}

package memtest

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// WantEqual requires that two values are equal.
func WantEqual[V any](t harness.T, want, got V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// WantNames requires that a map has just these keys, which are given in sorted order.
func WantNames(t harness.T, got map[string]*objects.Object, want ...string) {
	t.Helper()
	WantEqual(t, want, slices.Sorted(maps.Keys(got)))
}

// WantGone requires that objects, each "RESOURCE/NAME", do not exist once the cluster has settled.
func (c *Cluster) WantGone(namespace string, all ...string) {
	c.Helper()
	Settle()
	for _, object := range all {
		if c.Find(namespace, object) != nil {
			c.Fatalf("%s is still there", object)
		}
	}
}

// WantAlive requires that objects exist and are not being deleted, once the cluster has settled.
func (c *Cluster) WantAlive(namespace string, all ...string) {
	c.Helper()
	Settle()
	for _, object := range all {
		if c.Get(namespace, object).GetDeletionTimestamp() != nil {
			c.Fatalf("%s is being deleted", object)
		}
	}
}

// WantEvent requires an Event about the object of some name, with a reason and a text in its message.
func (c *Cluster) WantEvent(object, reason, text string) {
	c.Helper()
	Settle()
	var seen []string
	for _, event := range c.sentEvents() {
		if event.InvolvedObject.Name == object && event.Reason == reason && strings.Contains(event.Message, text) {
			return
		}
		seen = append(seen, event.InvolvedObject.Name+" "+event.Reason+": "+event.Message)
	}
	c.Fatalf("%s has no Event %s that says %q, among:\n%s", object, reason, text, strings.Join(seen, "\n"))
}

// sentEvents are the Events that anyone has tried to create. Not all are stored: an Event is named after
// its object and its time, and the clock here gives two in a row the same nanosecond.
func (c *Cluster) sentEvents() []corev1.Event {
	c.Helper()
	var events []corev1.Event
	for _, request := range c.API.Requests() {
		if request.Verb == "create" && request.Resource.Resource == "events" {
			var event corev1.Event
			harness.Check(c, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), request.Body, &event))
			events = append(events, event)
		}
	}
	return events
}

// Saved returns the objects of a CRD that are in the server's snapshots, by name.
func (c *Cluster) Saved(crd string) map[string]*objects.Object {
	c.Helper()
	store := backup.Store{Clients: c.Clients, Namespace: names.Product}
	entries, err := store.Entries(c.Context())
	harness.Check(c, err)
	saved := map[string]*objects.Object{}
	for _, entry := range entries {
		shelved, err := manifests.ReadSnapshot(c.Context(), store, entry.Name)
		harness.Check(c, err)
		for _, each := range shelved {
			object, err := each.Open().Unpack()
			harness.Check(c, err)
			if slices.Contains(entry.CRDs, crd) && strings.HasSuffix(crd, "."+object.GroupVersionKind().Group) {
				saved[object.GetName()] = object
			}
		}
	}
	return saved
}

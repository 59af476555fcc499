package memtest

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Census is some objects as they were at one time.
type Census struct {
	c       *Cluster
	objects []*objects.Object
}

// CensusOf records the objects of some manifests as they are now.
func (c *Cluster) CensusOf(manifests ...string) Census {
	c.Helper()
	census := Census{c: c, objects: c.live(metav1.NamespaceDefault, manifests...)}
	harness.Check(c, harness.Unless(len(census.objects) == len(c.Parse(manifests...)), "some objects of the census do not exist"))
	return census
}

// Census records the release's objects and its newest record as they are now.
func (r *Release) Census() Census {
	r.c.Helper()
	return Census{c: r.c, objects: append(r.c.live(r.Namespace, r.current().Manifest), r.c.Get(r.RecordNamespace, r.Record()))}
}

// live returns those objects of some manifests that exist.
func (c *Cluster) live(namespace string, manifests ...string) []*objects.Object {
	c.Helper()
	var found []*objects.Object
	for _, object := range c.Parse(manifests...) {
		if now := c.reread(object, namespace); now != nil {
			found = append(found, now)
		}
	}
	return found
}

// reread returns the live object of the same name, or nil.
func (c *Cluster) reread(object *objects.Object, namespace string) *objects.Object {
	c.Helper()
	located, err := c.locate(c.Clients.Dynamic, object, namespace)
	if err == nil {
		object, err = located.Get(c.Context(), object.GetName(), metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	harness.Check(c, err)
	return object
}

// Intact requires that every object still has its UID and is not being deleted, and that a record has its status.
func (census Census) Intact() {
	census.c.Helper()
	Settle()
	for _, was := range census.objects {
		switch now := census.c.reread(was, ""); {
		case now == nil || now.GetUID() != was.GetUID() || now.GetDeletionTimestamp() != nil:
			census.c.Errorf("%s %s is lost", was.GetKind(), was.GetName())
		case now.GetLabels()[helm.StatusLabel] != was.GetLabels()[helm.StatusLabel]:
			census.c.Errorf("the record %s is now %s", was.GetName(), now.GetLabels()[helm.StatusLabel])
		}
	}
}

// Gone requires that no object is left, but for those that Helm is told to keep.
func (census Census) Gone() {
	census.c.Helper()
	Settle()
	for _, was := range census.objects {
		if !isKept(was) && census.c.reread(was, "") != nil {
			census.c.Errorf("%s %s is left", was.GetKind(), was.GetName())
		}
	}
}

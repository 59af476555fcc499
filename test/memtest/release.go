package memtest

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const (
	deployed   helm.Status = "deployed"
	superseded helm.Status = "superseded"
)

// Release stands in for Helm: it sends the writes that Helm sends, in their order, for a chart of plain manifests.
type Release struct {
	Namespace, Name string
	// RecordKind is "Secret" or "ConfigMap".
	RecordKind string
	// RecordNamespace differs from Namespace under Flux.
	RecordNamespace string

	c *Cluster
	// history is the stored revisions, the oldest first. Copies of a Release share it.
	history *[]revision
}

// Release describes a release, and installs nothing yet.
func (c *Cluster) Release(namespace, name string) *Release {
	return &Release{Namespace: namespace, Name: name, RecordKind: "Secret", RecordNamespace: namespace, c: c, history: &[]revision{}}
}

// As returns the release, with commands that another user runs.
func (r Release) As(user string) *Release {
	r.c = r.c.As(user)
	return &r
}

func (r *Release) current() revision { return (*r.history)[len(*r.history)-1].copy() }

// Record is the newest record, as kubectl names it.
func (r *Release) Record() string {
	return strings.ToLower(r.RecordKind) + "/" + r.recordOf(r.current()).GetName()
}

// Override annotates the newest record.
func (r *Release) Override(value string) {
	r.c.Helper()
	r.c.Kubectl("annotate", r.Record(), "-n", r.RecordNamespace, names.AllowDelete+"="+value).OK()
}

// Install installs a chart, and lets lifeguard notice it. Like --take-ownership, it takes over objects that exist.
func (r *Release) Install(manifests ...string) *Release {
	r.c.Helper()
	r.BeginInstall(manifests...)
	harness.Check(r.c, r.store(r.c.Clients.Dynamic, r.current(), deployed))
	return r
}

// BeginInstall is an install that is still waiting for its objects to be ready.
func (r *Release) BeginInstall(manifests ...string) {
	r.c.Helper()
	first := r.render(manifests)
	for _, file := range first.Chart.Files {
		r.c.Apply(string(file.Data))
	}
	out := r.c.newTerminal("helm install", r.Name)
	out.report(r.deploy(out.client, first, helm.PendingInstall))
	out.result().OK()
	Settle()
}

// Upgrade upgrades the release to another chart.
func (r *Release) Upgrade(manifests ...string) harness.Result {
	r.c.Helper()
	return r.replace(r.render(manifests), helm.PendingUpgrade)
}

// Rollback goes back to a revision.
func (r *Release) Rollback(version int) harness.Result {
	r.c.Helper()
	return r.replace((*r.history)[version-1].copy(), helm.PendingRollback)
}

func (r *Release) replace(next revision, pending helm.Status) harness.Result {
	r.c.Helper()
	out := r.c.newTerminal("helm", string(pending), r.Name)
	previous := r.current()
	if !out.report(r.deploy(out.client, next, pending)) {
		return out.result()
	}
	for _, object := range r.dropped(previous, next) {
		// Helm only logs a delete that fails here, and the upgrade succeeds.
		_ = r.c.remove(out.client, object, r.Namespace)
	}
	out.report(r.store(out.client, previous, superseded))
	out.report(r.store(out.client, r.current(), deployed))
	Settle()
	return out.result()
}

// dropped returns the live objects that the next revision no longer lists, unless they are marked to be kept.
func (r *Release) dropped(previous, next revision) []*objects.Object {
	remaining := r.c.live(r.Namespace, next.Manifest)
	return slices.DeleteFunc(r.c.live(r.Namespace, previous.Manifest), func(object *objects.Object) bool {
		stays := func(other *objects.Object) bool { return other.GetUID() == object.GetUID() }
		return isKept(object) || slices.ContainsFunc(remaining, stays)
	})
}

func isKept(object *objects.Object) bool {
	return object.GetAnnotations()["helm.sh/resource-policy"] != ""
}

// deploy creates the record of a new revision, and then applies its objects.
func (r *Release) deploy(client dynamic.Interface, next revision, pending helm.Status) error {
	next.Version = len(*r.history) + 1
	next.Info.Status = pending
	record := r.recordOf(next)
	records, err := r.c.locate(client, record, r.RecordNamespace)
	if err == nil {
		_, err = records.Create(r.c.Context(), record, metav1.CreateOptions{FieldManager: "Helm"})
	}
	if err != nil {
		return fmt.Errorf("creating the record: %w", err)
	}
	*r.history = append(*r.history, next)
	for _, object := range r.c.Parse(next.Manifest) {
		r.mark(object)
		if err := r.c.put(client, object, r.Namespace); err != nil {
			return err
		}
	}
	return nil
}

func (r *Release) mark(object *objects.Object) {
	harness.Check(r.c, unstructured.SetNestedField(object.Object, "Helm", "metadata", "labels", "app.kubernetes.io/managed-by"))
	harness.Check(r.c, unstructured.SetNestedField(object.Object, r.Name, "metadata", "annotations", "meta.helm.sh/release-name"))
	harness.Check(r.c, unstructured.SetNestedField(object.Object, r.Namespace, "metadata", "annotations", "meta.helm.sh/release-namespace"))
}

// store updates the record of a revision.
func (r *Release) store(client dynamic.Interface, rev revision, status helm.Status) error {
	rev.Info.Status = status
	record := r.recordOf(rev)
	records, err := r.c.locate(client, record, r.RecordNamespace)
	if err == nil {
		_, err = records.Update(r.c.Context(), record, metav1.UpdateOptions{FieldManager: "Helm"})
	}
	if err == nil && rev.Version <= len(*r.history) {
		(*r.history)[rev.Version-1] = rev.copy()
	}
	return err
}

// remove deletes an object in the background, as Helm and kubectl do. An object that is gone already is no error.
func (c *Cluster) remove(client dynamic.Interface, object *objects.Object, namespace string) error {
	located, err := c.locate(client, object, namespace)
	if err == nil {
		err = located.Delete(c.Context(), object.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}
	return kube.IgnoreNotFound(err)
}

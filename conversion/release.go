package conversion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// releaseFinalizers removes the safe finalizers from objects that are being deleted, once the
// operator has been gone for the grace period. It reports whether the operator is gone.
func (c *Controller) releaseFinalizers(ctx context.Context, crd *crds.CRD, file *caseFile, again *soonest) (bool, error) {
	safe := c.Config.SafeFinalizersOf(crd.Name)
	if len(safe) == 0 || !crd.Established || !c.Config.Covers(crd.Group) {
		return false, nil
	}
	switch operator := c.finalizing(ctx, crd); operator.State {
	case observe.Unobserved:
		return false, fmt.Errorf("looking for the operator of %s: %s", crd.Name, operator.Reason)
	case observe.Present:
		if file.operatorGone = (time.Time{}); c.flagged(file) {
			again.within(recheck)
		}
		return false, nil
	case observe.Absent:
	}
	if !again.elapsed(&file.operatorGone, c.Config.OrphanGrace.Value()) {
		return true, nil
	}
	// Read again: this round may have adopted it, and views are believed by their adoption.
	crd, err := c.reader().Get(ctx, crd.Name)
	if err != nil || crd.Adoption.Mode() == stanza.Paused {
		return true, err
	}
	r := &releaser{Controller: c, client: objects.Client{Dynamic: c.Clients.Dynamic, CRD: crd}, safe: safe}
	err = r.run(ctx)
	if r.released > 0 {
		c.Metrics.FinalizersReleased.Add(float64(r.released))
		c.report(crd, corev1.EventTypeNormal, "FinalizersReleased",
			"saved and released "+text.Count(r.released, "object")+"; see kubectl lifeguard restore")
	}
	if r.kept != "" {
		again.within(recheck)
	}
	if r.kept != "" && r.kept != file.keptFinalizers {
		c.report(crd, corev1.EventTypeWarning, "FinalizersKept", r.kept+"; see kubectl lifeguard rescue")
	}
	file.keptFinalizers = r.kept
	return true, err
}

func (c *Controller) finalizing(ctx context.Context, crd *crds.CRD) observe.Fact {
	all, err := c.reader().Group(ctx, crd.Group)
	if err != nil {
		return observe.Failed(err)
	}
	graph, err := rights.ReadGraph(ctx, c.Clients)
	if err != nil {
		return observe.Failed(err)
	}
	return orphan.Finalizing(ctx, c.Clients, graph, crd, all, func(sibling *crds.CRD) observe.Fact { return orphan.Service(ctx, c.Clients, sibling) })
}

// releaser is one round of removing a CRD's safe finalizers.
type releaser struct {
	*Controller
	client objects.Client
	safe   []string

	released int
	// kept says why some object keeps its finalizer.
	kept string
	// failures are those of single objects, which stop no other.
	failures []error
}

func (r *releaser) run(ctx context.Context) error {
	stuck, err := r.listStuck(ctx)
	if err != nil || len(stuck) == 0 {
		return err
	}
	if stuck, err = r.withoutSuspects(ctx, stuck); err != nil || len(stuck) == 0 {
		return err
	}
	// The server cannot detach what an object owns, and a volume may be the last copy of its data.
	claims := owned.ReadClaimOwners(ctx, r.reader())
	batch := snapshot.NewBatch(func(all []*objects.Object) error { return r.saveAndRelease(ctx, all) })
	for _, object := range stuck {
		switch claim := claims.Of(object); claim.State {
		case observe.Present:
			r.kept = "volume claims would go with its objects, such as " + claim.Reason
		case observe.Unobserved:
			r.kept = "cannot tell whether its objects own volume claims: " + claim.Reason
		case observe.Absent:
			if err := r.add(ctx, batch, object); err != nil {
				return err
			}
		}
	}
	err = batch.Flush()
	return errors.Join(append(r.failures, err)...)
}

// listStuck returns the names and UIDs of the objects that wait for a safe finalizer.
func (r *releaser) listStuck(ctx context.Context) (stuck []metav1.Object, err error) {
	err = r.Clients.MetadataOf(r.client.CRD.Readable(), metav1.NamespaceAll).Each(ctx, func(object *metav1.PartialObjectMetadata) {
		if object.DeletionTimestamp != nil && slices.ContainsFunc(object.Finalizers, func(name string) bool { return slices.Contains(r.safe, name) }) {
			stuck = append(stuck, &metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, UID: object.UID})
		}
	})
	return stuck, err
}

// withoutSuspects leaves out the objects that a running workload may write. Only that workload's
// release record could rule it out as their operator, and the server reads no Secret.
func (r *releaser) withoutSuspects(ctx context.Context, all []metav1.Object) ([]metav1.Object, error) {
	graph, err := rights.ReadGraph(ctx, r.Clients)
	if err != nil {
		return nil, err
	}
	suspects, err := orphan.Suspects(ctx, r.Clients, graph, r.client.CRD, r.Config, r.Endpoint().Namespace)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(object metav1.Object) bool {
		i := slices.IndexFunc(suspects, func(s orphan.Suspect) bool { return s.Scope.Holds(object.GetNamespace(), object.GetName()) })
		if i >= 0 {
			r.kept = suspects[i].String() + " may write its objects, and so may be its operator"
		}
		return i >= 0
	}), nil
}

// add reads an object's original into the batch.
func (r *releaser) add(ctx context.Context, batch *snapshot.Batch, listed metav1.Object) error {
	object, err := r.Clients.Dynamic.Resource(r.client.CRD.Readable()).Namespace(listed.GetNamespace()).Get(ctx, listed.GetName(), metav1.GetOptions{})
	if err == nil {
		object, err = r.client.Original(ctx, object)
	}
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		r.failures = append(r.failures, err)
	case object.GetUID() == listed.GetUID():
		return batch.Add(object)
	}
	return ctx.Err()
}

// saveAndRelease removes nothing from an object that is not saved.
func (r *releaser) saveAndRelease(ctx context.Context, batch []*objects.Object) error {
	saved, err := r.Snapshots.Save(ctx, r.client.CRD.Name, batch)
	r.failures = append(r.failures, err)
	// A round can take minutes, in which the operator may have come back.
	listed := make([]metav1.Object, len(saved))
	for i, original := range saved {
		listed[i] = original
	}
	abandoned, err := r.withoutSuspects(ctx, listed)
	if err != nil {
		return err
	}
	for _, object := range abandoned {
		original := object.(*objects.Object)
		if err := r.client.Release(ctx, original, r.safe, nil); err != nil {
			// A validation error can quote the object's content, and this one is logged.
			r.failures = append(r.failures, fmt.Errorf("releasing %s: %s", objects.Name(original), observe.Reason(err)))
			continue
		}
		r.released++
	}
	return nil
}
